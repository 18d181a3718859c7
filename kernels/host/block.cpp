// Starts a block's threads, and releases them from barriers and warp exchanges.
#include <opcert/kernels/host/block.h>

#include <bit>
#include <cstring>
#include <utility>

namespace opcert::host {
namespace {

using host_cuda::threadIdx;

// Unwinds a waiting thread of a launch that has failed.
struct Abandoned {};

std::string place(const char* file, int line) { return file + (':' + std::to_string(line)); }

}  // namespace

void Block::run(const Grid& grid, Schedule schedule) {
  grid_ = &grid;
  schedule_ = schedule;
  thread_count_ = static_cast<int>(grid.threads.x * grid.threads.y * grid.threads.z);
  started_ = 0;
  barrier_ = {};
  start_threads();
  if (idle_.size() < fibers_.size()) finish_threads();
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

int Block::barrier(bool vote, const char* file, int line) {
  if (barrier_.arrived == 0) {
    barrier_ = {.file = file, .line = line};
  } else if (line != barrier_.line ||
             (file != barrier_.file && std::strcmp(file, barrier_.file) != 0)) {
    const std::string message = "threads of one block wait at different barriers, " +
                                place(barrier_.file, barrier_.line) + " and " + place(file, line);
    fault(host_cuda::cudaErrorLaunchFailure, message.c_str());
  }
  ++barrier_.arrived;
  barrier_.votes += vote ? 1 : 0;
  warps_[current_ / lanes].at_barrier |= 1U << (current_ % lanes);
  wait();
  leave_if_failed();
  return released_votes_;
}

WarpValues Block::exchange(unsigned mask, std::uint64_t value, bool orders_memory) {
  const int lane = current_ % lanes;
  if (((mask >> lane) & 1U) == 0) {
    fault(host_cuda::cudaErrorLaunchFailure, "a warp operation's mask leaves out the calling lane");
  }
  threads_[current_].mask = mask;
  threads_[current_].offered = value;
  threads_[current_].orders_memory = orders_memory;
  warps_[current_ / lanes].at_exchange |= 1U << lane;
  wait();
  leave_if_failed();
  return {released_values_.data(), released_lanes_, lane};
}

unsigned Block::active_lanes(int line) {
  threads_[current_].mask = 0;
  threads_[current_].offered = line;
  warps_[current_ / lanes].at_exchange |= 1U << (current_ % lanes);
  wait();
  leave_if_failed();
  return released_lanes_;
}

void Block::yield() {
  warps_[current_ / lanes].yielded |= 1U << (current_ % lanes);
  any_yielded_ = true;
  wait();
}

void Block::leave_if_failed() const {
  if (failure_) throw Abandoned{};  // NOLINT(hicpp-exception-baseclass): no kernel may catch it
}

void Block::check_with(AccessChecker* checker) {
  checker_ = checker;
  if (checker != nullptr) {
    checker->switch_to(current_, Range::of(running_->stack().bottom, running_->stack().size));
  }
}

// The task of every fiber.
void Block::run_threads() {
  const host_cuda::dim3 size = grid_->threads;
  const bool flat = size.y * size.z == 1;
  try {
    while (started_ < thread_count_) {
      current_ = ordered(started_++, thread_count_);
      const auto id = static_cast<unsigned>(current_);
      threadIdx = flat ? host_cuda::uint3{id, 0, 0}
                       : host_cuda::uint3{id % size.x, id / size.x % size.y, id / size.x / size.y};
      grid_->thread(grid_->context);
      if (checker_ != nullptr) checker_->pause();
    }
  } catch (...) {
    if (checker_ != nullptr) checker_->pause();
    if (!failure_) failure_ = std::current_exception();
    started_ = thread_count_;
  }
  idle_.push_back(running_);
}

void Block::start_threads() {
  while (started_ < thread_count_) {
    if (idle_.empty()) {
      idle_.push_back(&fibers_.emplace_back([this] { run_threads(); }, fibers_.size()));
    }
    Fiber& fiber = *idle_.back();
    idle_.pop_back();
    enter(fiber);
  }
}

// Each warp runs as far ahead of the others as CUDA allows, which is what shows a missing barrier.
void Block::finish_threads() {
  const int warp_count = (thread_count_ + lanes - 1) / lanes;
  for (int i = 0; i < warp_count; ++i) settle(ordered(i, warp_count));
  finish_yielded(warp_count);
  while (barrier_.arrived > 0) {
    if (barrier_.arrived < thread_count_ && !schedule_.allow_exit_before_barrier) {
      fail("only " + std::to_string(barrier_.arrived) + " of " + std::to_string(thread_count_) +
           " threads reach the barrier at " + place(barrier_.file, barrier_.line));
    }
    released_votes_ = std::exchange(barrier_, {}).votes;
    if (checker_ != nullptr) checker_->ordering().block_barrier();
    for (int i = 0; i < warp_count; ++i) {
      const int warp = ordered(i, warp_count);
      resume(warp, std::exchange(warps_[warp].at_barrier, 0));
      settle(warp);
    }
    finish_yielded(warp_count);
  }
}

void Block::finish_yielded(int warp_count) {
  while (std::exchange(any_yielded_, false)) {
    for (int i = 0; i < warp_count; ++i) {
      const int warp = ordered(i, warp_count);
      resume(warp, std::exchange(warps_[warp].yielded, 0));
      settle(warp);
    }
  }
}

// Completes the warp's exchanges until each of its lanes has returned, has yielded or waits at a
// barrier.
void Block::settle(int warp) {
  Warp& state = warps_[warp];
  while (state.at_exchange != 0) {
    unsigned group = release_exchange(warp);
    if (group == 0) group = release_active_lanes(warp);
    if (group == 0) {
      if (state.yielded != 0) return;
      fail("a warp operation waits for lanes of its mask that never reach it");
      group = state.at_exchange;
    }
    released_lanes_ = group;
    state.at_exchange &= ~group;
    resume(warp, group);
  }
}

// The lanes of an exchange that all have reached, if there is one.
unsigned Block::release_exchange(int warp) {
  const Warp& state = warps_[warp];
  const Thread* const threads = &threads_[std::size_t{lanes} * warp];
  for (unsigned untried = state.at_exchange; untried != 0;) {
    const Thread& first = threads[std::countr_zero(untried)];
    unsigned group = 0;
    for (unsigned rest = state.at_exchange; rest != 0; rest &= rest - 1) {
      const int lane = std::countr_zero(rest);
      if (threads[lane].mask != first.mask) continue;
      group |= 1U << lane;
      released_values_[lane] = threads[lane].offered;
    }
    if (group == (first.mask & (state.at_exchange | state.at_barrier | state.yielded))) {
      if (checker_ != nullptr)
        checker_->ordering().warp_operation(warp, group, first.orders_memory);
      return group;
    }
    untried &= ~group;
  }
  return 0;
}

unsigned Block::release_active_lanes(int warp) {
  const Thread* const threads = &threads_[std::size_t{lanes} * warp];
  unsigned group = 0;
  for (unsigned rest = warps_[warp].at_exchange; rest != 0; rest &= rest - 1) {
    const int lane = std::countr_zero(rest);
    if (threads[lane].mask != 0) continue;
    if (group == 0 || threads[lane].offered == threads[std::countr_zero(group)].offered) {
      group |= 1U << lane;
    }
  }
  return group;
}

void Block::resume(int warp, unsigned set) {
  for (int i = 0; i < lanes; ++i) {
    const int lane = ordered(i, lanes);
    if (((set >> lane) & 1U) == 0) continue;
    current_ = warp * lanes + lane;
    threadIdx = threads_[current_].index;
    enter(*threads_[current_].fiber);
  }
}

void Block::enter(Fiber& fiber) {
  running_ = &fiber;
  fiber.resume();
}

void Block::wait() {
  threads_[current_].fiber = running_;
  threads_[current_].index = threadIdx;
  running_->suspend();
  if (checker_ != nullptr) check_with(checker_);
}

void Block::fail(const std::string& message) {
  if (!failure_) {
    failure_ = std::make_exception_ptr(
        Fault{host_cuda::cudaErrorLaunchFailure, message + in_this_block()});
  }
}

int Block::ordered(int position, int count) const {
  return schedule_.reversed ? count - 1 - position : position;
}

}  // namespace opcert::host
