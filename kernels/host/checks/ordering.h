// Which of a launch's memory accesses are certain to come before which.
//
// Threads run one at a time, so one clock serves them all. It ticks at each barrier, warp operation
// and fence. What a thread knows of another is then a time: it has seen all that happened earlier.
#pragma once

#include <opcert/kernels/host/grid.h>

#include <array>
#include <cstdint>
#include <vector>

namespace opcert::host {

using Time = std::uint32_t;

class Ordering {
 public:
  Time now() const { return now_; }
  bool is_of_this_block(Time time) const { return time >= block_start_; }

  void begin_launch(int threads);
  void begin_block();
  void block_barrier();
  // A shuffle or a vote orders no writes. But what a lane has read before it, it has read.
  void warp_operation(int warp, unsigned lanes, bool orders_memory);

  // A fence and then an atomic or volatile write publish all that the thread has seen, to whoever
  // reads that value or a later one. As in the programming guide, the reader needs no fence.
  void fence(int thread, Scope scope);
  bool has_fences() const { return has_fences_; }  // so far in this launch
  void publish();
  void acquire(int thread, Time written);

  // Whether what `other` did at `time` comes before what `thread` of this block does now.
  bool is_before(int other, Time time, bool was_read, int thread) const {
    if (is_of_this_block(time) && (other == thread || time < barrier_)) return true;
    return is_before_indirectly(other, time, was_read, thread);
  }

 private:
  static constexpr int lanes_per_warp = host_cuda::warpSize;
  static constexpr int max_threads = 1024;

  // What each thread knows of the lanes of its warp.
  struct WarpClocks {
    Time of(int thread, int lane) const;
    void join(int warp, unsigned lanes, bool whole_warp, Time time);

    std::array<Time, max_threads / lanes_per_warp> all_lanes{};
    std::array<std::array<Time, lanes_per_warp>, max_threads> by_lane{};
  };

  // What is known of the threads of one block.
  struct Knowledge {
    bool has(int thread, Time time) const;
    void add(int thread, Time time);

    Time block_start = 0;
    Time all_threads = 0;
    std::vector<Time> by_thread;
  };

  struct Fence {
    int thread;
    Scope scope;
    Time time;
    Time barrier;
    std::array<Time, lanes_per_warp> of_warp;
  };

  bool is_before_indirectly(int other, Time time, bool was_read, int thread) const;
  static void publish(const Fence& fence, Knowledge& to);

  int threads_ = 0;
  Time now_ = 1;
  Time block_start_ = 0;
  Time barrier_ = 0;
  WarpClocks reads_;
  WarpClocks writes_;

  bool has_fences_ = false;
  std::vector<Fence> unpublished_;
  Knowledge to_block_;
  std::vector<Knowledge> to_device_;  // of the blocks that have published, in order
  std::vector<Time> acquired_;        // by thread; empty while none has
};

}  // namespace opcert::host
