// Stack allocation and switching, with the annotations that AddressSanitizer needs.
#include <opcert/kernels/host/fiber.h>

#include <opcert/kernels/host/address_sanitizer.h>

#include <sys/mman.h>
#include <unistd.h>

#include <memory>
#include <new>
#include <utility>

namespace opcert::host {
namespace {

namespace context = boost::context;

// Only the pages that a thread touches take memory.
constexpr std::size_t stack_bytes = std::size_t{256} << 10U;

// A stack above a guard page. Boost has the same, but Debian's build of that part is not
// position-independent, and the runtime has to link into plug-ins.
struct StackAllocator {
  static context::stack_context allocate() {
    void* const memory = mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    mprotect(memory, getpagesize(), PROT_NONE);
    context::stack_context stack;
    stack.size = stack_bytes;
    stack.sp = static_cast<char*>(memory) + stack_bytes;
    return stack;
  }

  static void deallocate(const context::stack_context& stack) {
    munmap(static_cast<char*>(stack.sp) - stack.size, stack.size);
  }
};

void start_switch(void** saved, const void* bottom, std::size_t size) {
  if (__sanitizer_start_switch_fiber != nullptr)
    __sanitizer_start_switch_fiber(saved, bottom, size);
}

void finish_switch(void* saved, const void** bottom, std::size_t* size) {
  if (__sanitizer_finish_switch_fiber != nullptr) {
    __sanitizer_finish_switch_fiber(saved, bottom, size);
  }
}

}  // namespace

Fiber::Fiber(std::function<void()> task, std::size_t index) : task_(std::move(task)) {
  const context::stack_context memory = StackAllocator::allocate();
  char* const top = static_cast<char*>(memory.sp);
  stack_ = {top - memory.size, memory.size};
  // Stacks that all start at a page boundary would compete for the same few cache sets.
  const std::size_t skew = index % 16 * 256;
  self_ = context::fiber(
      std::allocator_arg, context::preallocated(top - skew, memory.size - skew, memory),
      StackAllocator{}, [this](context::fiber&& caller) { return run(std::move(caller)); });
}

Fiber::~Fiber() {
  stopping_ = true;
  resume();
  // Frames that never returned leave their poison behind, for whoever maps these pages next.
  allow_access(stack_.bottom, stack_.size);
}

context::fiber Fiber::run(context::fiber&& caller) {
  finish_switch(nullptr, &caller_stack_.bottom, &caller_stack_.size);
  caller_ = std::move(caller);
  while (!stopping_) {
    task_();
    suspend();
  }
  start_switch(nullptr, caller_stack_.bottom, caller_stack_.size);
  return std::move(caller_);
}

void Fiber::resume() {
  void* saved = nullptr;
  start_switch(&saved, stack_.bottom, stack_.size);
  self_ = std::move(self_).resume();
  finish_switch(saved, nullptr, nullptr);
}

void Fiber::suspend() {
  void* saved = nullptr;
  start_switch(&saved, caller_stack_.bottom, caller_stack_.size);
  caller_ = std::move(caller_).resume();
  finish_switch(saved, &caller_stack_.bottom, &caller_stack_.size);
}

}  // namespace opcert::host
