#include <opcert/harness/support/thread_pool.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <exception>
#include <system_error>
#include <utility>

namespace opcert::detail {
namespace {

// About 100 µs of work, which is what waking a thread can take.
constexpr std::int64_t cost_per_seat = 16'384;

}  // namespace

struct ThreadPool::Work {
  Work(std::int64_t turns, int helpers, Body what)
      : body(std::move(what)), count(turns), left(turns), seats(helpers) {}

  void take_turns() noexcept {
    std::int64_t taken = 0;
    for (std::int64_t turn = 0; (turn = next++) < count; ++taken) {
      try {
        body(turn);
      } catch (...) {
        fail(turn);
      }
    }
    retire(taken);
  }

  void fail(std::int64_t turn) {
    drop_rest();
    const std::scoped_lock lock(mutex);
    if (error && error_turn < turn) return;
    error = std::current_exception();
    error_turn = turn;
  }

  void drop_rest() { retire(count - std::min(next.exchange(count), count)); }

  void retire(std::int64_t turns) {
    if (turns == 0 || left.fetch_sub(turns) > turns) return;
    const std::scoped_lock lock(mutex);
    done.notify_all();
  }

  void await() {
    std::unique_lock lock(mutex);
    done.wait(lock, [&] { return left == 0; });
  }

  const Body body;
  const std::int64_t count;
  std::atomic<std::int64_t> next = 0;
  std::atomic<std::int64_t> left;
  int seats;  // under the pool's mutex

  std::mutex mutex;
  std::condition_variable done;
  std::exception_ptr error;
  std::int64_t error_turn = 0;
};

ThreadPool::Loop::~Loop() {
  if (!work_) return;
  work_->drop_rest();
  work_->await();
}

bool ThreadPool::Loop::is_done() const { return !work_ || work_->left == 0; }

void ThreadPool::Loop::join() noexcept {
  if (!work_) return;
  work_->take_turns();
  work_->await();
}

void ThreadPool::Loop::finish() {
  join();
  if (work_ && work_->error) std::rethrow_exception(std::exchange(work_->error, nullptr));
}

ThreadPool::~ThreadPool() {
  {
    const std::scoped_lock lock(mutex_);
    dismissed_ = true;
  }
  posted_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

int ThreadPool::seats(std::int64_t count, std::int64_t cost) const {
  return static_cast<int>(std::min({std::int64_t{threads_}, count, 1 + cost / cost_per_seat}));
}

ThreadPool::Loop ThreadPool::start(std::int64_t count, std::int64_t cost, Body body) {
  return post(count, seats(count, cost), false, std::move(body));
}

void ThreadPool::run(std::int64_t count, std::int64_t cost, Body body) {
  post(count, seats(count, cost) - 1, true, std::move(body)).finish();
}

ThreadPool::Loop ThreadPool::post(std::int64_t count, int seats, bool urgent, Body body) {
  Loop loop;
  loop.work_ = std::make_shared<Work>(count, seats, std::move(body));
  if (seats <= 0 || threads_ <= 1) return loop;
  {
    const std::scoped_lock lock(mutex_);
    if (!std::exchange(hired_, true)) hire();
    if (helpers_.empty()) return loop;
    queue_.insert(urgent ? queue_.begin() : queue_.end(), loop.work_);
  }
  // Helpers wake each other, since this thread may be keeping a device busy.
  posted_.notify_one();
  return loop;
}

void ThreadPool::hire() {
  try {
    while (std::ssize(helpers_) < threads_ - 1) helpers_.emplace_back([this] { help(); });
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do
  }
}

void ThreadPool::help() {
  // A thread inherits its maker's, in which a backend may have turned on flushing to zero.
  std::fesetenv(FE_DFL_ENV);
  std::unique_lock lock(mutex_);
  while (true) {
    posted_.wait(lock, [&] { return dismissed_ || !queue_.empty(); });
    if (dismissed_) return;
    std::shared_ptr<Work> work = queue_.front();
    if (--work->seats == 0 || work->next >= work->count) queue_.pop_front();
    const int more = queue_.empty() ? 0 : std::min(queue_.front()->seats, 2);
    lock.unlock();
    for (int i = 0; i < more; ++i) posted_.notify_one();
    work->take_turns();
    work.reset();
    lock.lock();
  }
}

}  // namespace opcert::detail
