// What opcert-hostcc rewrites <<<...>>> and `extern __shared__` to.
#pragma once

#include <opcert/kernels/host/grid.h>

#include <tuple>
#include <type_traits>

namespace opcert::host {

// The memory of `extern __shared__` arrays. It never moves, so each is bound to it just once.
void* extern_shared_memory();

struct ExternShared {
  template <class T>
  operator T*() const {  // NOLINT(google-explicit-constructor): it initialises any pointer
    return static_cast<T*>(extern_shared_memory());
  }
};

// While it lives, this thread's launches stop the call's clock once they have run for a while and
// still finish blocks. What a GPU does at once can take many seconds here, and is no hang.
class ScopedPatience {
 public:
  explicit ScopedPatience(const opcert_call& call);
  ~ScopedPatience();
  ScopedPatience(const ScopedPatience&) = delete;
  ScopedPatience& operator=(const ScopedPatience&) = delete;

 private:
  const opcert_call* previous_;
};

// As run_grid. Each block finds poison in that memory, and writing past its size is an error.
void run_grid_with_extern_shared(const Grid& grid);

// Only ever in decltype, where it is ill-formed for overloads and templates that need deducing.
template <class Tag, class... Parameters>
auto kernel_address(Tag, void (*kernel)(Parameters...)) -> decltype(kernel);

// Each thread gets copies of the arguments, as they were at the launch.
template <class Kernel, class... Arguments>
void run_kernel(Grid grid, const Kernel& kernel, Arguments&... arguments) {
  static_assert((sizeof(Arguments) + ... + 0) <= 32764, "CUDA's limit on a kernel's parameters");
  const auto thread = [&] { kernel(arguments...); };
  grid.thread = [](const void* context) { (*static_cast<decltype(&thread)>(context))(); };
  grid.context = &thread;
  run_grid_with_extern_shared(grid);
}

template <class... Parameters>
auto launcher_of(const Grid& grid, void (*kernel)(Parameters...)) {
  return [=](Parameters... arguments) { run_kernel(grid, kernel, arguments...); };
}

// Gives a function that launches with its arguments. If the kernel is one function, they convert as
// in a call of it, 0 to a pointer too. Else the call chooses among the overloads.
template <class Address, class Call>
auto launch_syntax(Address address, Call call, host_cuda::dim3 blocks, host_cuda::dim3 threads,
                   std::size_t shared_bytes = 0, host_cuda::cudaStream_t stream = nullptr) {
  const Grid grid{blocks, threads, shared_bytes, stream};
  if constexpr (std::is_invocable_v<Address, int>) {
    return launcher_of(grid, address(0));
  } else {
    return [=](auto... arguments) { run_kernel(grid, call, arguments...); };
  }
}

}  // namespace opcert::host
