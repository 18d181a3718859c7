#include <opcert/kernels/host/rewritten.h>

#include <opcert/kernels/host/context.h>

#include <unwind.h>

#include <cstring>

namespace opcert::host {
namespace {

void refuse_launch(const std::string& why) {
  throw Fault{host_cuda::cudaErrorInvalidValue, why, true};
}

// What a GPU checks before it starts the kernel that `code` lies in.
void check_launch(Context& state, long bound, void* code) {
  const Grid& grid = *state.grid;
  const long threads = grid.threads.x * grid.threads.y * grid.threads.z;
  if (bound > 0 && threads > bound) {
    refuse_launch("a block of " + std::to_string(threads) +
                  " threads is above the kernel's __launch_bounds__ of " + std::to_string(bound));
  }
  const std::optional<std::size_t> allowed =
      allowed_dynamic_bytes() ? allowed_dynamic_bytes(_Unwind_FindEnclosingFunction(code))
                              : std::nullopt;
  if (grid.shared_bytes > allowed.value_or(default_shared_bytes)) {
    refuse_launch(std::to_string(grid.shared_bytes) +
                  " bytes of dynamic shared memory are above this kernel's limit of " +
                  std::to_string(allowed.value_or(default_shared_bytes)));
  }
  // Static memory can never be more than the default.
  state.shared_limit = default_shared_bytes;
  if (allowed)
    state.shared_limit = std::min(default_shared_bytes + grid.shared_bytes, most_shared_bytes);
}

}  // namespace

void enter_kernel(long bound, bool uses_heap) {
  Context& state = context();
  if (state.grid == nullptr) return;
  if (active_checker == nullptr) {
    check_launch(state, bound, __builtin_return_address(0));
    if (!state.checker) state.checker = std::make_unique<AccessChecker>(state.shared);
    state.checker->begin_launch(*state.grid, state.schedule, uses_heap);
    state.checker->begin_block();
    active_checker = state.checker.get();
  }
  state.block.check_with(active_checker);
  active_checker->resume();
}

void* place_shared(const char* name, std::size_t bytes, bool in_function) {
  const Unchecked unchecked;
  return context().shared.add(name, bytes, in_function).data();
}

void declare_shared(const volatile void* variable) {
  const Unchecked unchecked;
  SharedMemory& shared = context().shared;
  shared.declare(*shared.at(Range::of(variable, 0).begin));
}

void* checked_memcpy(void* target, const void* source, std::size_t bytes) {
  check_access(Range::of(source, bytes), false, Manner::plain, __builtin_return_address(0));
  check_access(Range::of(target, bytes), true, Manner::plain, __builtin_return_address(0));
  return std::memmove(target, source, bytes);
}

void* checked_memset(void* target, int byte, std::size_t bytes) {
  check_access(Range::of(target, bytes), true, Manner::plain, __builtin_return_address(0));
  return std::memset(target, byte, bytes);
}

}  // namespace opcert::host
