// The scheduler of one block's threads.
//
// A fiber runs thread after thread until one of them has to wait; only then does the next thread
// get another fiber. So a kernel without barriers or shuffles runs as a plain loop.
#pragma once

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
};

class Block {
 public:
  // Runs the block at blockIdx. Throws Fault, or what the kernel threw.
  void run(const Grid& grid, Schedule schedule);

  int barrier(bool vote, const char* file, int line);
  WarpValues exchange(unsigned mask, std::uint64_t value);

 private:
  static constexpr int max_threads = 1024;
  static constexpr int lanes = host_cuda::warpSize;

  struct Thread {
    Fiber* fiber = nullptr;
    host_cuda::uint3 index{};
    unsigned mask = 0;  // of the exchange that it waits at
    std::uint64_t offered = 0;
  };
  // Sets of lanes. A lane in neither has returned, or has not started.
  struct Warp {
    unsigned at_barrier = 0;
    unsigned at_exchange = 0;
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
  void settle(int warp);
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
