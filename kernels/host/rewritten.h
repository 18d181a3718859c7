// What opcert-hostcc rewrites CUDA's own syntax to: launches, kernels and shared variables.
#pragma once

#include <opcert/kernels/host/grid.h>

#include <tuple>
#include <type_traits>
#include <utility>

namespace opcert::host {

// The first statement of a kernel. `bound` is that of __launch_bounds__, or 0.
[[gnu::noinline]] void enter_kernel(long bound, bool uses_heap);
template <class Bound, class... Hints>
constexpr long launch_bound(Bound bound, Hints... /*hints*/) {
  return static_cast<long>(bound);
}

// The memory of a __shared__ variable, once for each thread of the host.
void* place_shared(const char* name, std::size_t bytes, bool in_function);
// Where a thread passes its declaration. The block's first fills it with poison.
void declare_shared(const volatile void* variable);

template <class T>
T& static_shared(const char* name, bool in_function) {
  return *static_cast<T*>(place_shared(name, sizeof(T), in_function));
}

template <class T, class Array = std::remove_extent_t<T>[]>  // NOLINT(modernize-avoid-c-arrays)
Array& extern_shared() {
  return *static_cast<Array*>(dynamic_shared_memory());
}

// In a kernel's code, in place of the C library's, whose accesses nothing would see.
[[gnu::noinline]] void* checked_memcpy(void* target, const void* source, std::size_t bytes);
[[gnu::noinline]] void* checked_memset(void* target, int byte, std::size_t bytes);

// Only ever in decltype, where it is ill-formed for overloads and templates that need deducing.
template <class Tag, class... Parameters>
auto kernel_address(Tag, void (*kernel)(Parameters...)) -> decltype(kernel);

// Each thread gets copies of the arguments, as they were at the launch.
template <class Kernel, class... Arguments>
host_cuda::cudaError_t run_kernel(Grid grid, const Kernel& kernel, Arguments&... arguments) {
  static_assert((sizeof(Arguments) + ... + 0) <= 32764, "CUDA's limit on a kernel's parameters");
  const auto thread = [&] { kernel(arguments...); };
  grid.thread = [](const void* context) { (*static_cast<decltype(&thread)>(context))(); };
  grid.context = &thread;
  grid.is_users = true;
  return run_grid(grid);
}

// Takes the kernel's parameters, or only the first of them: the others may have defaults, which a
// call by its name fills in.
template <class Call, class Indices, class... Parameters>
struct Launcher;

template <class Call, class... Parameters>
struct Launcher<Call, std::index_sequence<>, Parameters...> {
  void operator()() const {
    if constexpr (sizeof...(Parameters) == 0) {
      run_kernel(grid, kernel);
    } else {
      run_kernel(grid, call);
    }
  }

  Grid grid;
  void (*kernel)(Parameters...);
  Call call;
};

template <class Call, std::size_t... index, class... Parameters>
struct Launcher<Call, std::index_sequence<0, index...>, Parameters...>
    : Launcher<Call, std::make_index_sequence<sizeof...(index)>, Parameters...> {
  using Fewer = Launcher<Call, std::make_index_sequence<sizeof...(index)>, Parameters...>;
  template <std::size_t position>
  using Parameter = std::tuple_element_t<position, std::tuple<Parameters...>>;

  explicit Launcher(const Launcher<Call, std::index_sequence<>, Parameters...>& core)
      : Fewer(core) {}

  using Fewer::operator();
  void operator()(Parameter<0> first, Parameter<index>... rest) const {
    if constexpr (sizeof...(index) + 1 == sizeof...(Parameters)) {
      run_kernel(this->grid, this->kernel, first, rest...);
    } else {
      run_kernel(this->grid, this->call, first, rest...);
    }
  }
};

template <class Call, class... Parameters>
auto launcher_of(const Grid& grid, void (*kernel)(Parameters...), Call call) {
  const Launcher<Call, std::index_sequence<>, Parameters...> core{grid, kernel, call};
  return Launcher<Call, std::index_sequence_for<Parameters...>, Parameters...>(core);
}

// Gives a function that launches with its arguments. If the kernel is one function, they convert as
// in a call of it, 0 to a pointer too. Else the call chooses among the overloads.
template <class Address, class Call>
auto launch_syntax(Address address, Call call, host_cuda::dim3 blocks, host_cuda::dim3 threads,
                   std::size_t shared_bytes = 0, host_cuda::cudaStream_t stream = nullptr) {
  const Grid grid{blocks, threads, shared_bytes, stream};
  if constexpr (std::is_invocable_v<Address, int>) {
    return launcher_of(grid, address(0), call);
  } else {
    return [=](auto... arguments) { run_kernel(grid, call, arguments...); };
  }
}

}  // namespace opcert::host
