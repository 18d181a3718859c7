// The scheduler of one block's threads.
//
// A fiber runs thread after thread until one of them has to wait; only then does the next thread
// get another fiber. So a kernel without barriers or shuffles runs as a plain loop.
#pragma once

#include <opcert/kernels/host/checks/access_checker.h>
#include <opcert/kernels/host/fiber.h>
#include <opcert/kernels/host/grid.h>

#include <array>
#include <cstdint>
#include <deque>
#include <exception>
#include <string>
#include <vector>

namespace opcert::host {

// What ends a launch early.
struct Fault {
  host_cuda::cudaError_t error;
  std::string message;
  bool is_refusal = false;  // a GPU would not have started the kernel
};

// ", in block (1,0,0)"
std::string in_this_block();

class Block {
 public:
  // Runs the block at blockIdx. Throws Fault, or what the kernel threw.
  void run(const Grid& grid, Schedule schedule);

  int barrier(bool vote, const char* file, int line);
  WarpValues exchange(unsigned mask, std::uint64_t value, bool orders_memory);
  unsigned active_lanes(int line);
  void yield();
  int running_thread() const { return current_; }
  // Unwinds the running thread if the launch has failed while it waited.
  void leave_if_failed() const;

  // From now on `checker` is told which thread runs and what it waits for. Null ends that.
  void check_with(AccessChecker* checker);

 private:
  static constexpr int max_threads = 1024;
  static constexpr int lanes = host_cuda::warpSize;

  struct Thread {
    Fiber* fiber = nullptr;
    host_cuda::uint3 index{};
    unsigned mask = 0;  // of the exchange that it waits at; 0 in active_lanes
    bool orders_memory = false;
    std::uint64_t offered = 0;
  };
  // Sets of lanes. A lane in none has returned, or has not started.
  struct Warp {
    unsigned at_barrier = 0;
    unsigned at_exchange = 0;
    unsigned yielded = 0;
  };
  struct Barrier {
    const char* file = nullptr;
    int line = 0;
    int arrived = 0;
    int votes = 0;
  };

  void run_threads();
  void start_threads();
  void finish_threads();
  void finish_yielded(int warp_count);
  void settle(int warp);
  unsigned release_exchange(int warp);
  unsigned release_active_lanes(int warp);
  void resume(int warp, unsigned set);
  void enter(Fiber& fiber);
  void wait();
  void fail(const std::string& message);
  int ordered(int position, int count) const;

  const Grid* grid_ = nullptr;
  Schedule schedule_;
  int thread_count_ = 0;
  int started_ = 0;
  int current_ = 0;
  Fiber* running_ = nullptr;
  std::exception_ptr failure_;
  AccessChecker* checker_ = nullptr;
  bool any_yielded_ = false;

  Barrier barrier_;
  int released_votes_ = 0;
  unsigned released_lanes_ = 0;
  std::array<std::uint64_t, lanes> released_values_{};
  std::array<Warp, max_threads / lanes> warps_{};
  std::vector<Thread> threads_ = std::vector<Thread>(max_threads);

  std::vector<Fiber*> idle_;
  std::deque<Fiber> fibers_;
};

}  // namespace opcert::host
