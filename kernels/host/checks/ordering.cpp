#include <opcert/kernels/host/checks/ordering.h>

#include <algorithm>
#include <bit>

namespace opcert::host {

Time Ordering::WarpClocks::of(int thread, int lane) const {
  return std::max(all_lanes[thread / lanes_per_warp], by_lane[thread][lane]);
}

void Ordering::WarpClocks::join(int warp, unsigned lanes, bool whole_warp, Time time) {
  if (whole_warp) {
    all_lanes[warp] = time;
    return;
  }
  std::array<Time, lanes_per_warp> known{};
  for (unsigned rest = lanes; rest != 0; rest &= rest - 1) {
    const int lane = std::countr_zero(rest);
    const auto& own = by_lane[warp * lanes_per_warp + lane];
    for (int i = 0; i < lanes_per_warp; ++i) known[i] = std::max(known[i], own[i]);
    known[lane] = time;
  }
  for (unsigned rest = lanes; rest != 0; rest &= rest - 1) {
    by_lane[warp * lanes_per_warp + std::countr_zero(rest)] = known;
  }
}

bool Ordering::Knowledge::has(int thread, Time time) const {
  return time < all_threads || (thread < std::ssize(by_thread) && time < by_thread[thread]);
}

void Ordering::Knowledge::add(int thread, Time time) {
  if (thread >= std::ssize(by_thread)) by_thread.resize(thread + 1);
  by_thread[thread] = std::max(by_thread[thread], time);
}

// The clock goes on from launch to launch, so that old knowledge need not be cleared.
void Ordering::begin_launch(int threads) {
  if (now_ > Time{1} << 30U) {
    now_ = 1;
    for (WarpClocks* clocks : {&reads_, &writes_}) {
      clocks->all_lanes.fill(0);
      clocks->by_lane.fill({});
    }
  }
  threads_ = threads;
  has_fences_ = false;
  to_device_.clear();
}

void Ordering::begin_block() {
  block_start_ = barrier_ = ++now_;
  unpublished_.clear();
  to_block_ = {};
  acquired_.clear();
}

void Ordering::block_barrier() {
  barrier_ = ++now_;
  if (!acquired_.empty()) std::ranges::fill(acquired_, std::ranges::max(acquired_));
}

void Ordering::warp_operation(int warp, unsigned lanes, bool orders_memory) {
  const int first = warp * lanes_per_warp;
  const bool whole_warp = std::popcount(lanes) == std::min(lanes_per_warp, threads_ - first);
  reads_.join(warp, lanes, whole_warp, ++now_);
  if (orders_memory) writes_.join(warp, lanes, whole_warp, now_);
  // One lane often waits for a flag, and tells the others by a shuffle.
  if (acquired_.empty()) return;
  Time latest = 0;
  for (unsigned rest = lanes; rest != 0; rest &= rest - 1) {
    latest = std::max(latest, acquired_[first + std::countr_zero(rest)]);
  }
  for (unsigned rest = lanes; rest != 0; rest &= rest - 1) {
    acquired_[first + std::countr_zero(rest)] = latest;
  }
}

void Ordering::fence(int thread, Scope scope) {
  has_fences_ = true;
  Fence& fence = unpublished_.emplace_back(Fence{thread, scope, ++now_, barrier_});
  for (int lane = 0; lane < lanes_per_warp; ++lane) fence.of_warp[lane] = reads_.of(thread, lane);
}

// Any thread's write will do, since the one that sets the flag often stands in for its block.
void Ordering::publish() {
  for (const Fence& fence : unpublished_) {
    publish(fence, to_block_);
    if (fence.scope == Scope::block) continue;
    if (to_device_.empty() || to_device_.back().block_start != block_start_) {
      to_device_.push_back({.block_start = block_start_});
    }
    publish(fence, to_device_.back());
    // What it has acquired from its own block goes on with it.
    if (acquired_.empty() || !is_of_this_block(acquired_[fence.thread])) continue;
    for (int thread = 0; thread < std::ssize(to_block_.by_thread); ++thread) {
      to_device_.back().add(thread, std::min(to_block_.by_thread[thread], acquired_[fence.thread]));
    }
  }
  unpublished_.clear();
}

void Ordering::publish(const Fence& fence, Knowledge& to) {
  to.all_threads = std::max(to.all_threads, fence.barrier);
  to.add(fence.thread, fence.time);
  const int first = fence.thread / lanes_per_warp * lanes_per_warp;
  for (int lane = 0; lane < lanes_per_warp; ++lane) {
    if (fence.of_warp[lane] > fence.barrier) to.add(first + lane, fence.of_warp[lane]);
  }
}

void Ordering::acquire(int thread, Time written) {
  if (to_device_.empty() && to_block_.by_thread.empty()) return;
  acquired_.resize(threads_);
  acquired_[thread] = std::max(acquired_[thread], written);
}

bool Ordering::is_before_indirectly(int other, Time time, bool was_read, int thread) const {
  const bool acquired = !acquired_.empty() && time < acquired_[thread];
  if (is_of_this_block(time)) {
    if (other / lanes_per_warp == thread / lanes_per_warp &&
        time < (was_read ? reads_ : writes_).of(thread, other % lanes_per_warp)) {
      return true;
    }
    return acquired && to_block_.has(other, time);
  }
  if (!acquired) return false;
  const auto later = std::ranges::upper_bound(to_device_, time, {}, &Knowledge::block_start);
  return later != to_device_.begin() && std::prev(later)->has(other, time);
}

}  // namespace opcert::host
