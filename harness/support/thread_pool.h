// Threads that generate and judge beside the one thread that calls the backend.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace opcert::detail {

// A loop's `cost` is the number of elements that take as long to judge. It decides how many threads
// are worth waking.
inline constexpr std::int64_t cost_of_a_case = 512;

class ThreadPool {
  struct Work;

 public:
  using Body = std::function<void(std::int64_t)>;

  // A loop that runs in the background. Destroying it drops the turns that have not begun, and
  // waits for the others.
  class Loop {
   public:
    Loop() = default;
    Loop(Loop&&) noexcept = default;
    Loop& operator=(Loop&& other) noexcept {
      work_.swap(other.work_);
      return *this;
    }
    ~Loop();

    bool is_done() const;
    // Takes the turns that are left, and waits for the rest.
    void join() noexcept;
    // The same, and throws what the earliest turn threw. Later turns may then have been dropped.
    void finish();

   private:
    friend class ThreadPool;
    std::shared_ptr<Work> work_;
  };

  // `threads` counts the caller's. The others start when they are first needed, so a process that
  // is about to fork, or only ever runs small cases one by one, has none.
  explicit ThreadPool(int threads) : threads_(threads) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }

  // Calls body(0) to body(count - 1), in any order and on any thread. Bodies may loop in turn.
  Loop start(std::int64_t count, std::int64_t cost, Body body);
  // The same, ahead of what is in the background. Returns when all is done.
  void run(std::int64_t count, std::int64_t cost, Body body);

  // How many threads such a loop can keep busy.
  int seats(std::int64_t count, std::int64_t cost) const;

 private:
  Loop post(std::int64_t count, int seats, bool urgent, Body body);
  void hire();
  void help();

  const int threads_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::shared_ptr<Work>> queue_;
  std::vector<std::thread> helpers_;
  bool hired_ = false;
  bool dismissed_ = false;
};

inline bool has_helpers(const ThreadPool* pool) { return pool != nullptr && pool->threads() > 1; }

// As ThreadPool::run. Without a pool, or for little work, it is a plain loop.
template <class Body>
void for_each(ThreadPool* pool, std::int64_t count, std::int64_t cost, const Body& body) {
  if (pool != nullptr && pool->seats(count, cost) > 1)
    return pool->run(count, cost, std::cref(body));
  for (std::int64_t turn = 0; turn < count; ++turn) body(turn);
}

// Calls body(begin, count) for consecutive pieces of [0, size).
template <class Body>
void for_each_piece(ThreadPool* pool, std::int64_t size, std::int64_t piece, std::int64_t cost,
                    const Body& body) {
  for_each(pool, (size + piece - 1) / piece, cost,
           [&](std::int64_t turn) { body(turn * piece, std::min(piece, size - turn * piece)); });
}

}  // namespace opcert::detail
