#include <opcert/harness/device/traps.h>

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csetjmp>
#include <csignal>
#include <mutex>

namespace opcert::detail {

struct WatchSlot {
  std::atomic<std::int64_t> begin;  // 0 while the slot is free
  std::atomic<std::int64_t> end;
  std::atomic<std::int64_t> zone;
  std::atomic<std::int64_t> serial;  // tells a fault from the same one in an earlier mapping
  std::atomic<std::int64_t> first_read;
  std::atomic<std::int64_t> first_write;
  std::atomic<std::int64_t> written_window;
  std::atomic<std::int64_t> openings;
};

namespace {

constexpr std::array signals{SIGSEGV, SIGBUS};

// Zones open this much at a time, so that a long overrun takes few faults.
constexpr std::int64_t window = 2 * mib;
// Each opening may split a mapping, and Linux allows a process about 65,000 of those.
constexpr std::int64_t most_openings = 24'000;

// The handler touches only atomics, and what was set before it was installed.
struct HandlerState {
  std::array<WatchSlot, 16'384> slots;
  std::atomic<std::size_t> slots_used;
  std::array<std::atomic<std::uint64_t>, 251> last_fault;  // by thread
  std::array<struct sigaction, signals.size()> previous;
  std::int64_t page;
  std::atomic<pthread_t> reader;
  std::atomic<sigjmp_buf*> reader_exit;

  std::mutex reader_mutex;
  std::mutex mutex;  // for what follows, and for taking a slot
  std::int64_t serial;
  int scopes;
};
constinit HandlerState state{};

void* pointer_to(std::int64_t address) { return reinterpret_cast<void*>(address); }

// Not every kernel says whether a fault was a write. So a page is first opened for reading: a
// thread that then faults at the same address again was writing.
bool faults_again(const WatchSlot& slot, std::int64_t address) {
  const auto thread = static_cast<std::uint64_t>(pthread_self());
  const std::uint64_t mark = (thread * 0x9E3779B97F4A7C15U + slot.serial) * 0xD1342543DE82EF95U +
                             static_cast<std::uint64_t>(address);
  return state.last_fault[thread % state.last_fault.size()].exchange(mark) == mark;
}

bool open(WatchSlot& slot, std::int64_t address) {
  const bool write = faults_again(slot, address);
  std::int64_t none = 0;
  (write ? slot.first_write : slot.first_read).compare_exchange_strong(none, address);
  if (++slot.openings > most_openings) return false;

  // Inside the range, as in a sparse storage, the next page may be in use.
  std::int64_t begin = round_down(address, state.page);
  std::int64_t bytes = state.page;
  if (address < slot.begin || address >= slot.end) {
    const std::int64_t zone = address < slot.begin ? slot.begin - slot.zone : slot.end.load();
    begin = zone + round_down(address - zone, window);
    bytes = std::min(window, zone + slot.zone - begin);
    // Dropping what was written earlier keeps a runaway loop from filling the machine.
    if (write && bytes == window) {
      const std::int64_t earlier = slot.written_window.exchange(begin);
      if (earlier != 0) madvise(pointer_to(earlier), window, MADV_DONTNEED);
    }
  }
  return mprotect(pointer_to(begin), bytes, write ? PROT_READ | PROT_WRITE : PROT_READ) == 0;
}

void pass_on(int signal, siginfo_t* info, void* context) {
  const struct sigaction& previous = state.previous[signal == signals[0] ? 0 : 1];
  if (previous.sa_handler == SIG_DFL || previous.sa_handler == SIG_IGN) {
    std::signal(signal, SIG_DFL);
    // A real fault happens again on return, where a debugger or a core file shows it best.
    if (info->si_code <= 0) std::raise(signal);
  } else if ((previous.sa_flags & SA_SIGINFO) != 0) {
    previous.sa_sigaction(signal, info, context);
  } else {
    previous.sa_handler(signal);
  }
}

void on_fault(int signal, siginfo_t* info, void* context) {
  sigjmp_buf* exit = state.reader_exit;
  if (exit != nullptr && pthread_equal(state.reader, pthread_self()) != 0) siglongjmp(*exit, 1);

  const int saved_errno = errno;
  const std::int64_t address = info->si_code > 0 ? address_of(info->si_addr) : 0;
  for (std::size_t i = 0; i < state.slots_used; ++i) {
    WatchSlot& slot = state.slots[i];
    const std::int64_t begin = slot.begin;
    if (begin == 0 || address < begin - slot.zone || address >= slot.end + slot.zone) continue;
    if (!open(slot, address)) break;
    errno = saved_errno;
    return;
  }
  pass_on(signal, info, context);
}

}  // namespace

TrapScope::TrapScope() {
  const std::scoped_lock lock(state.mutex);
  if (state.scopes++ > 0) return;
  state.page = sysconf(_SC_PAGESIZE);
  struct sigaction action{};
  action.sa_sigaction = on_fault;
  // Unblocked, so that try_reading can jump out without saving the mask by a system call.
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  for (std::size_t i = 0; i < signals.size(); ++i) {
    sigaction(signals[i], &action, &state.previous[i]);
  }
}

TrapScope::~TrapScope() {
  const std::scoped_lock lock(state.mutex);
  if (--state.scopes > 0) return;
  for (std::size_t i = 0; i < signals.size(); ++i) {
    sigaction(signals[i], &state.previous[i], nullptr);
  }
}

Watch::Watch(std::byte* begin, std::int64_t size, std::int64_t zone) {
  const std::scoped_lock lock(state.mutex);
  std::size_t index = 0;
  while (index < state.slots_used && state.slots[index].begin != 0) ++index;
  if (index == state.slots.size()) throw NoRoom("too many storages lie against guard pages");
  slot_ = &state.slots[index];
  slot_->end = address_of(begin) + size;
  slot_->zone = zone;
  slot_->serial = ++state.serial;
  slot_->first_read = 0;
  slot_->first_write = 0;
  slot_->written_window = 0;
  slot_->openings = 0;
  slot_->begin = address_of(begin);
  if (index == state.slots_used) ++state.slots_used;
}

Watch::~Watch() { slot_->begin = 0; }

std::optional<Trap> Watch::take() {
  if (!sprung()) return std::nullopt;
  const std::int64_t read = slot_->first_read.exchange(0);
  const std::int64_t write = slot_->first_write.exchange(0);
  if (read == 0 && write == 0) return std::nullopt;
  return Trap{static_cast<const std::byte*>(pointer_to(write != 0 ? write : read)), write != 0};
}

bool Watch::sprung() const { return slot_->openings != 0; }

bool try_reading(const std::function<void()>& read) {
  const TrapScope scope;
  const std::scoped_lock lock(state.reader_mutex);
  sigjmp_buf exit;
  if (sigsetjmp(exit, 0) != 0) {
    state.reader_exit = nullptr;
    return false;
  }
  state.reader = pthread_self();
  state.reader_exit = &exit;
  read();
  state.reader_exit = nullptr;
  return true;
}

}  // namespace opcert::detail
