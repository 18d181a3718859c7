// A stack on which a CUDA thread can wait: a Boost.Context fiber that AddressSanitizer can follow.
#pragma once

#include <boost/context/fiber.hpp>

#include <cstddef>
#include <functional>

namespace opcert::host {

class Fiber {
 public:
  // `task` must not throw. `index` tells fibers apart, to spread their stacks over the cache.
  Fiber(std::function<void()> task, std::size_t index);
  ~Fiber();  // only between two runs of the task
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  Fiber(Fiber&&) = delete;
  Fiber& operator=(Fiber&&) = delete;

  // Continues the task, or starts it anew if it has ended. Returns when it suspends or ends.
  void resume();
  // Called by the task.
  void suspend();

  struct Stack {
    const void* bottom = nullptr;
    std::size_t size = 0;
  };
  Stack stack() const { return stack_; }

 private:
  boost::context::fiber run(boost::context::fiber&& caller);

  std::function<void()> task_;
  boost::context::fiber self_;
  boost::context::fiber caller_;
  Stack stack_;
  Stack caller_stack_;
  bool stopping_ = false;
};

}  // namespace opcert::host
