// <cuda/barrier>, <cuda/pipeline> and <cuda_pipeline.h>: asynchronous copies, and waiting for them.
#pragma once

#include <opcert/kernels/host/library/atomic_ref.h>
#include <opcert/kernels/host/library/groups.h>

// NOLINTBEGIN: the names and signatures are CUDA's.
namespace opcert::host_cuda {

OPCERT_INLINE void __pipeline_memcpy_async(void* target, const void* source, std::size_t bytes,
                                           std::size_t zeros = 0) {
  if ((reinterpret_cast<std::size_t>(target) | reinterpret_cast<std::size_t>(source)) % bytes !=
      0) {
    host::fault(cudaErrorMisalignedAddress, "an asynchronous copy is misaligned");
  }
  host::copy_async(target, source, bytes, zeros);
}
inline void __pipeline_commit() { host::commit_copies(); }
inline void __pipeline_wait_prior(std::size_t pending) { host::wait_for_copies(pending); }

}  // namespace opcert::host_cuda

namespace cuda {

template <thread_scope scope>
class barrier {
 public:
  using arrival_token = unsigned;

  barrier() = default;
  explicit barrier(::std::ptrdiff_t threads) { init(this, threads); }
  friend OPCERT_INLINE void init(barrier* self, ::std::ptrdiff_t threads) {
    self->phase_ = 0;
    self->expected_ = self->missing_ = static_cast<short>(threads);
  }

  OPCERT_INLINE arrival_token arrive(::std::ptrdiff_t count = 1, short leaving = 0) {
    atomic_thread_fence(memory_order_release, scope);
    const opcert::host::AtomicAccess access(this, sizeof(barrier), true);
    expected_ -= leaving;
    missing_ -= static_cast<short>(count);
    if (missing_ != 0) return phase_;
    missing_ = expected_;
    return phase_++;
  }
  OPCERT_INLINE void arrive_and_drop() { arrive(1, 1); }
  OPCERT_INLINE void wait(arrival_token token) const { wait_parity(token % 2); }
  OPCERT_INLINE void wait_parity(bool parity) const {
    while (phase() % 2 == parity) opcert::host::yield();
  }
  OPCERT_INLINE void arrive_and_wait() { wait(arrive()); }

 private:
  OPCERT_INLINE unsigned phase() const {
    const opcert::host::AtomicAccess access(this, sizeof(barrier), false);
    return phase_;
  }

  alignas(8) unsigned phase_;
  short expected_;
  short missing_;
};

enum class pipeline_role { producer, consumer };

template <thread_scope scope>
struct opcert_stage {
  barrier<scope> produced;
  barrier<scope> consumed;
};

template <thread_scope scope, ::std::uint8_t count>
struct pipeline_shared_state {
  opcert_stage<scope> stages[count];
};

// Of a block. Its n-th batch of copies goes through stage n % count.
template <thread_scope scope>
class pipeline {
 public:
  pipeline(opcert_stage<scope>* stages, unsigned count) : stages_(stages), count_(count) {}

  void producer_acquire() {
    if (head_ >= count_) stages_[head_ % count_].consumed.wait(head_ / count_ - 1);
  }
  void producer_commit() { stages_[head_++ % count_].produced.arrive(); }
  void consumer_wait() { stages_[tail_ % count_].produced.wait(tail_ / count_); }
  void consumer_release() { stages_[tail_++ % count_].consumed.arrive(); }
  bool quit() { return true; }

 private:
  opcert_stage<scope>* stages_;
  unsigned count_;
  unsigned head_ = 0;
  unsigned tail_ = 0;
};

template <>
class pipeline<thread_scope_thread> {
 public:
  void producer_acquire() {}
  void producer_commit() {
    __pipeline_commit();
    ++batches_;
  }
  void consumer_wait() { __pipeline_wait_prior(batches_ > 0 ? batches_ - 1 : 0); }
  void consumer_release() { batches_ -= batches_ > 0; }
  bool quit() { return true; }

 private:
  unsigned batches_ = 0;
};

template <::std::uint8_t pending>
void pipeline_consumer_wait_prior(pipeline<thread_scope_thread>&) {
  __pipeline_wait_prior(pending);
}

inline pipeline<thread_scope_thread> make_pipeline() { return {}; }

// Without producers, every thread is both.
template <class Group, thread_scope scope, ::std::uint8_t count>
pipeline<scope> make_pipeline(const Group& group, pipeline_shared_state<scope, count>* state,
                              ::std::size_t producers = 0) {
  for (unsigned i = 0; i < count && group.thread_rank() == 0; ++i) {
    init(&state->stages[i].produced, producers > 0 ? producers : group.size());
    init(&state->stages[i].consumed, group.size() - producers);
  }
  group.sync();
  return {state->stages, count};
}
template <class Group, thread_scope scope, ::std::uint8_t count>
pipeline<scope> make_pipeline(const Group& group, pipeline_shared_state<scope, count>* state,
                              pipeline_role role) {
  const bool produces = role == pipeline_role::producer;
  const bool is_block = group.lanes.mask == 0;
  return make_pipeline(
      group, state,
      is_block ? __syncthreads_count(produces) : __popc(__ballot_sync(group.lanes.mask, produces)));
}

template <class Size>
inline constexpr ::std::size_t opcert_alignment = 1;
template <::std::size_t alignment>
inline constexpr ::std::size_t opcert_alignment<aligned_size_t<alignment>> = alignment;

// A copy that other threads wait for is made at once: to read it without waiting is a race.
template <class Group, class Size, class Waiter>
OPCERT_INLINE void memcpy_async(const Group& group, void* target, const void* source, Size bytes,
                                Waiter&) {
  if ((reinterpret_cast<::std::size_t>(target) | reinterpret_cast<::std::size_t>(source)) %
          opcert_alignment<Size> !=
      0) {
    opcert::host::fault(cudaErrorMisalignedAddress, "an asynchronous copy is misaligned");
  }
  constexpr bool is_own = ::std::is_same_v<Waiter, pipeline<thread_scope_thread>>;
  opcert::host::copy_share(group.thread_rank(), group.size(), target, source, bytes, !is_own);
}
template <class Size, class Waiter>
OPCERT_INLINE void memcpy_async(void* target, const void* source, Size bytes, Waiter& waiter) {
  cuda::memcpy_async(cooperative_groups::this_thread(), target, source, bytes, waiter);
}

}  // namespace cuda
// NOLINTEND
