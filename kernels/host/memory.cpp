// CUDA's memory calls. Each allocation has pages of its own, which end at an unmapped one.
#include <opcert/kernels/host/call.h>
#include <opcert/kernels/host/device_api.h>
#include <opcert/kernels/host/grid.h>
#include <opcert/kernels/host/memory.h>

#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <map>
#include <mutex>

namespace opcert {
namespace {

using host::Range;
using host_cuda::cudaError_t;

constexpr std::size_t allocation_alignment = 256;

struct Allocation {
  Range pages;
  Range usable;
  bool is_own;  // and not memory of the host that was registered
};

struct Allocations {
  std::mutex mutex;
  std::map<std::uintptr_t, Allocation> by_end;  // of their pages
};

// Never destroyed, since static objects free memory too.
Allocations& allocations() {
  static auto* const instance = new Allocations;
  return *instance;
}

std::size_t round_up(std::size_t value, std::size_t step) {
  return (value + step - 1) / step * step;
}

void remember(const Allocation& allocation) {
  const std::scoped_lock lock(allocations().mutex);
  allocations().by_end.insert_or_assign(allocation.pages.end, allocation);
}

cudaError_t release(const void* pointer, bool is_own) {
  if (pointer == nullptr) return host_cuda::cudaSuccess;
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  const std::scoped_lock lock(allocations().mutex);
  const auto found = allocations().by_end.upper_bound(address);
  if (found == allocations().by_end.end() || found->second.is_own != is_own ||
      (is_own ? found->second.usable.begin != address : !found->second.usable.has(address))) {
    return host::set_error(host_cuda::cudaErrorInvalidValue,
                           "the memory to free was not allocated, or has been freed");
  }
  const Range pages = found->second.pages;
  if (is_own) munmap(reinterpret_cast<void*>(pages.begin), pages.size());
  allocations().by_end.erase(found);
  return host_cuda::cudaSuccess;
}

}  // namespace

namespace host {

std::optional<Range> allocation_at(std::uintptr_t address) {
  const std::scoped_lock lock(allocations().mutex);
  const auto found = allocations().by_end.upper_bound(address);
  if (found == allocations().by_end.end() || !found->second.pages.has(address)) return {};
  return found->second.usable;
}

Range host_stack() {
  thread_local const Range stack = [] {
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return Range{};
    void* bottom = nullptr;
    std::size_t bytes = 0;
    pthread_attr_getstack(&attributes, &bottom, &bytes);
    pthread_attr_destroy(&attributes);
    // A stack without a limit claims all down to the next mapping, and more may be mapped there.
    const Range whole = Range::of(bottom, bytes);
    return Range{whole.end - std::min(bytes, std::size_t{64} << 20U), whole.end};
  }();
  return stack;
}

Range host_heap() {
  static const std::uintptr_t begin = []() -> std::uintptr_t {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      if (line.ends_with("[heap]")) return std::stoull(line, nullptr, 16);
    }
    return 0;
  }();
  return begin == 0 ? Range{} : Range{begin, reinterpret_cast<std::uintptr_t>(sbrk(0))};
}

Range thread_variables() {
  thread_local const Range variables = [] {
    Range found;
    const auto visit = [](dl_phdr_info* module, std::size_t /*size*/, void* result) {
      for (int i = 0; i < module->dlpi_phnum; ++i) {
        if (module->dlpi_phdr[i].p_type != PT_TLS) continue;
        const Range range = Range::of(module->dlpi_tls_data, module->dlpi_phdr[i].p_memsz);
        if (range.has(Range::of(&host_cuda::threadIdx, 0).begin))
          *static_cast<Range*>(result) = range;
      }
      return 0;
    };
    dl_iterate_phdr(visit, &found);
    return found;
  }();
  return variables;
}

}  // namespace host

namespace host_cuda {

cudaError_t cudaMalloc(void** pointer, std::size_t bytes) {
  *pointer = nullptr;
  if (bytes == 0) return cudaSuccess;
  const std::size_t page = getpagesize();
  const std::size_t open = round_up(bytes, page);
  void* const memory = bytes > PTRDIFF_MAX ? MAP_FAILED
                                           : mmap(nullptr, open + page, PROT_READ | PROT_WRITE,
                                                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    return host::set_error(cudaErrorMemoryAllocation,
                           "out of memory for " + std::to_string(bytes) + " bytes");
  }
  char* const end = static_cast<char*>(std::memset(memory, host::poison_byte, open)) + open;
  mprotect(end, page, PROT_NONE);
  *pointer = end - round_up(bytes, allocation_alignment);
  remember({Range::of(memory, open + page), Range::of(*pointer, bytes), true});
  return cudaSuccess;
}

cudaError_t cudaFree(void* pointer) {
  if (pointer == nullptr) return cudaSuccess;
  const cudaError_t waited = cudaDeviceSynchronize();
  const cudaError_t freed = release(pointer, true);
  return waited != cudaSuccess ? waited : freed;
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t /*stream*/) { return release(pointer, true); }

cudaError_t cudaHostRegister(void* pointer, std::size_t bytes, unsigned /*flags*/) {
  const Range given = Range::of(pointer, bytes);
  const std::size_t page = getpagesize();
  const Range pages{given.begin / page * page, round_up(given.end, page)};
  remember({pages, pages, false});
  return cudaSuccess;
}

cudaError_t cudaHostUnregister(void* pointer) { return release(pointer, false); }

cudaError_t cudaMemcpyAsync(void* target, const void* source, std::size_t bytes,
                            cudaMemcpyKind /*kind*/, cudaStream_t stream) {
  host::begin_work(stream);
  if (bytes > 0) std::memmove(target, source, bytes);
  return cudaSuccess;
}

// Only a copy within the device does not wait.
cudaError_t cudaMemcpy(void* target, const void* source, std::size_t bytes, cudaMemcpyKind kind) {
  cudaMemcpyAsync(target, source, bytes, kind);
  return kind == cudaMemcpyDeviceToDevice ? cudaSuccess : cudaStreamSynchronize(nullptr);
}

cudaError_t cudaMemsetAsync(void* target, int byte, std::size_t bytes, cudaStream_t stream) {
  host::begin_work(stream);
  if (bytes > 0) std::memset(target, byte, bytes);
  return cudaSuccess;
}

}  // namespace host_cuda
}  // namespace opcert
