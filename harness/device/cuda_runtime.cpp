// A CUDA GPU as a device. It uses the current device's primary context, which PyTorch and plug-ins
// share, and links no driver: the program must start on a machine without one.
#include <opcert/harness/device/runtime.h>
#include <opcert/specs/error.h>

#if OPCERT_HAS_CUDA

#include <opcert/harness/device/machine.h>
#include <opcert/kernels/shared_poison.h>
#include <opcert/specs/strfmt.h>

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <array>
#include <utility>
#include <vector>

namespace opcert::detail {
namespace {

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  cudaGetLastError();
  const std::string text = strfmt("{}: {}", cudaGetErrorName(error), cudaGetErrorString(error));
  if (error == cudaErrorMemoryAllocation) throw NoRoom(text);
  throw DeviceFault(text);
}

void check_room(CUresult result, std::int64_t bytes) {
  if (result == CUDA_SUCCESS) return;
  check(cudaDeviceSynchronize());  // an earlier fault makes every call fail
  throw NoRoom(strfmt("{} of GPU memory could not be mapped (CUDA driver error {})",
                      bytes_text(bytes), static_cast<int>(result)));
}

template <class Function>
bool find(const char* symbol, Function*& function) {
  void* address = nullptr;
#if CUDART_VERSION >= 12050
  cudaGetDriverEntryPointByVersion(symbol, &address, 12000, cudaEnableDefault, nullptr);
#else
  cudaGetDriverEntryPoint(symbol, &address, cudaEnableDefault, nullptr);
#endif
  function = reinterpret_cast<Function*>(address);
  return function != nullptr;
}

// The driver's virtual memory functions.
struct VirtualMemory {
  decltype(&cuMemAddressReserve) reserve;
  decltype(&cuMemAddressFree) free;
  decltype(&cuMemCreate) create;
  decltype(&cuMemRelease) release;
  decltype(&cuMemMap) map;
  decltype(&cuMemUnmap) unmap;
  decltype(&cuMemSetAccess) set_access;
  CUmemAllocationProp properties;
  std::size_t granule;

  static std::optional<VirtualMemory> load(int ordinal) {
    VirtualMemory api{};
    api.properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    api.properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, ordinal};
    decltype(&cuDeviceGetAttribute) attribute = nullptr;
    decltype(&cuMemGetAllocationGranularity) granularity = nullptr;
    int supported = 0;
    const bool usable =
        find("cuMemAddressReserve", api.reserve) && find("cuMemAddressFree", api.free) &&
        find("cuMemCreate", api.create) && find("cuMemRelease", api.release) &&
        find("cuMemMap", api.map) && find("cuMemUnmap", api.unmap) &&
        find("cuMemSetAccess", api.set_access) && find("cuDeviceGetAttribute", attribute) &&
        find("cuMemGetAllocationGranularity", granularity) &&
        attribute(&supported, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, ordinal) ==
            CUDA_SUCCESS &&
        supported != 0 &&
        granularity(&api.granule, &api.properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM) ==
            CUDA_SUCCESS;
    return usable ? std::optional(api) : std::nullopt;
  }
};

// Holds the image; its two kinds below hold the device's side.
class CudaMapping : public Mapping {
 protected:
  CudaMapping(std::int64_t bytes, bool pinned) {
    size = bytes;
    if (pinned) {
      void* data = nullptr;
      check(cudaMallocHost(&data, bytes));
      pinned_.reset(data);
      image = static_cast<std::byte*>(data);
    } else {
      image = pages_.emplace(bytes, false).data();
    }
  }
  void commit_image(std::int64_t offset, std::int64_t bytes) {
    if (pages_) pages_->open(offset, bytes);
  }

 private:
  std::unique_ptr<void, decltype(&cudaFreeHost)> pinned_{nullptr, &cudaFreeHost};
  std::optional<Pages> pages_;
};

class ZonedMapping final : public CudaMapping {
 public:
  ZonedMapping(const VirtualMemory& api, std::int64_t bytes, bool pinned)
      : CudaMapping(bytes, pinned), api_(api), zone_(zone_bytes(bytes)) {
    check_room(api_.reserve(&reserved_, bytes + 2 * zone_, api_.granule, 0, 0), bytes);
    device = reinterpret_cast<std::byte*>(reserved_ + zone_);
  }
  ~ZonedMapping() override {
    for (const auto& [address, bytes] : mapped_) api_.unmap(address, bytes);
    api_.free(reserved_, size + 2 * zone_);
  }

  void commit(std::int64_t offset, std::int64_t bytes) override {
    const CUdeviceptr address = reserved_ + zone_ + offset;
    CUmemGenericAllocationHandle memory = 0;
    check_room(api_.create(&memory, bytes, &api_.properties, 0), bytes);
    const CUresult result = api_.map(address, bytes, 0, memory, 0);
    api_.release(memory);  // it lasts until it is unmapped
    check_room(result, bytes);
    mapped_.emplace_back(address, bytes);
    const CUmemAccessDesc access{api_.properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    check_room(api_.set_access(address, bytes, &access, 1), bytes);
    commit_image(offset, bytes);
  }

 private:
  VirtualMemory api_;
  std::int64_t zone_;
  CUdeviceptr reserved_ = 0;
  std::vector<std::pair<CUdeviceptr, std::int64_t>> mapped_;
};

// For a driver without virtual memory management.
class PlainMapping final : public CudaMapping {
 public:
  PlainMapping(std::int64_t bytes, bool pinned) : CudaMapping(bytes, pinned) {
    void* data = nullptr;
    check(cudaMalloc(&data, bytes));
    device = static_cast<std::byte*>(data);
  }
  ~PlainMapping() override { cudaFree(device); }

  void commit(std::int64_t offset, std::int64_t bytes) override { commit_image(offset, bytes); }
};

class CudaRuntime final : public Runtime {
 public:
  CudaRuntime() {
    check(cudaGetDevice(&ordinal_));
    for (const Stream which : {Stream::plain, Stream::independent, Stream::service}) {
      const unsigned flags = which == Stream::plain ? cudaStreamDefault : cudaStreamNonBlocking;
      check(cudaStreamCreateWithFlags(&streams_[static_cast<int>(which)], flags));
    }
    virtual_memory_ = VirtualMemory::load(ordinal_);
  }
  ~CudaRuntime() override {
    for (cudaStream_t stream : streams_) {
      if (stream != nullptr) cudaStreamDestroy(stream);
    }
  }

  DLDevice device() const override { return {kDLCUDA, ordinal_}; }
  std::string name() const override {
    cudaDeviceProp properties{};
    return cudaGetDeviceProperties(&properties, ordinal_) == cudaSuccess ? properties.name
                                                                         : "a GPU";
  }
  Builtin builtin() const override { return cuda_builtin(); }
  std::int64_t granule() const override { return has_zones() ? virtual_memory_->granule : 4 * kib; }
  bool has_zones() const override { return virtual_memory_.has_value(); }

  std::unique_ptr<Mapping> reserve(std::int64_t size, bool pinned) override {
    if (!has_zones()) return std::make_unique<PlainMapping>(size, pinned);
    // The driver's functions need the context to be current, which on a new thread it is not yet.
    check(cudaSetDevice(ordinal_));
    return std::make_unique<ZonedMapping>(*virtual_memory_, size, pinned);
  }

  void* stream(Stream which) override { return handle(which); }
  void upload(std::byte* device, const std::byte* image, std::int64_t bytes,
              Stream stream) override {
    check(cudaMemcpyAsync(device, image, bytes, cudaMemcpyHostToDevice, handle(stream)));
  }
  void download(std::byte* image, const std::byte* device, std::int64_t bytes,
                Stream stream) override {
    check(cudaMemcpyAsync(image, device, bytes, cudaMemcpyDeviceToHost, handle(stream)));
  }
  void poison_shared_memory(Stream stream) override {
    if (const char* error = cuda_poison_shared(handle(stream), ordinal_)) throw DeviceFault(error);
  }
  void wait(Stream stream) override { check(cudaStreamSynchronize(handle(stream))); }
  void wait_all() override { check(cudaDeviceSynchronize()); }
  void clear_error() override { cudaGetLastError(); }

  bool fetch(std::byte* target, const std::byte* source, std::int64_t bytes) override {
    if (!on_device(source) || !on_device(source + bytes - 1) ||
        cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToHost, handle(Stream::service)) !=
            cudaSuccess) {
      clear_error();
      return false;
    }
    wait(Stream::service);
    return true;
  }

  std::optional<std::int64_t> free_bytes() override {
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total));
    return free;
  }

 private:
  cudaStream_t handle(Stream which) const { return streams_[static_cast<int>(which)]; }

  static bool on_device(const std::byte* pointer) {
    cudaPointerAttributes attributes{};
    return cudaPointerGetAttributes(&attributes, pointer) == cudaSuccess &&
           (attributes.type == cudaMemoryTypeDevice || attributes.type == cudaMemoryTypeManaged);
  }

  int ordinal_ = 0;
  std::array<cudaStream_t, 4> streams_{};  // by Stream; null is the default stream
  std::optional<VirtualMemory> virtual_memory_;
};

// CUDA gives one error for a driver that is too old and for none, whose version is 0.
bool is_absent() {
  int devices = 0;
  int driver = 0;
  const cudaError_t error = cudaGetDeviceCount(&devices);
  cudaDriverGetVersion(&driver);
  return error == cudaErrorNoDevice || error == cudaErrorStubLibrary ||
         (error == cudaErrorInsufficientDriver && driver == 0);
}

}  // namespace

std::unique_ptr<Runtime> cuda_runtime() {
  try {
    return std::make_unique<CudaRuntime>();
  } catch (const std::runtime_error& error) {
    if (is_absent()) throw NoDevice(strfmt("no CUDA device can be used ({})", error.what()));
    throw Error(strfmt("the GPU is there, but does not work ({})", error.what()));
  }
}

}  // namespace opcert::detail

#else

std::unique_ptr<opcert::detail::Runtime> opcert::detail::cuda_runtime() {
  throw NoDevice("this opcert was built without CUDA; build it where nvcc is on the PATH");
}

#endif
