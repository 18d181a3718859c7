#include <opcert/kernels/host/checks/access_checker.h>

#include <opcert/kernels/host/block.h>
#include <opcert/kernels/host/errors.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace opcert::host {
namespace {

const unsigned char* bytes_at(std::uintptr_t address) {
  return reinterpret_cast<const unsigned char*>(address);
}

// Most accesses have one of a few sizes, for which this spares the call of a library function.
template <class Work>
auto with_size(std::size_t size, Work work) {
  return size == 4 ? work(4) : size == 2 ? work(2) : size == 16 ? work(16) : work(size);
}

bool is_strong(const Access& access) {
  return access.manner == Manner::atomic || access.manner == Manner::volatile_access;
}

std::string memory_name(Space space, const char* variable) {
  if (space != Space::shared) return "global memory";
  return variable != nullptr ? std::string("the shared variable ") + variable
                             : "dynamic shared memory";
}

std::string deed(const Access& access, bool writes) {
  if (access.manner == Manner::atomic)
    return writes ? "updates it atomically" : "reads it atomically";
  return writes ? "writes it" : "reads it";
}

}  // namespace

void AccessChecker::begin_launch(const Grid& grid, Schedule schedule, bool uses_heap) {
  checks_pointers_ = grid.is_users;
  uses_heap_ = uses_heap;
  stores_may_compete_ = schedule.allow_competing_stores;
  thread_variables_ = thread_variables();
  shadow_.begin_launch();
  ordering_.begin_launch(static_cast<int>(grid.threads.x * grid.threads.y * grid.threads.z));
}

void AccessChecker::throw_if_faulty() const {
  if (error_ != host_cuda::cudaSuccess) throw Fault{error_, message_};
}

void AccessChecker::end_launch() {
  for (const auto& [site, race] : doubtful_) {
    if (!guesses_.contains(site)) report(race);
  }
  throw_if_faulty();
}

void AccessChecker::clear() {
  running_ = false;
  error_ = host_cuda::cudaSuccess;
  doubtful_.clear();
  shadow_.clear();
}

void AccessChecker::switch_to(int thread, Range stack) {
  thread_ = thread;
  stack_ = stack;
  looks_ = 0;
  load_count_ = 0;
}

bool AccessChecker::pause() {
  const bool was_running = std::exchange(running_, false);
  finish_store();
  return was_running;
}

Access AccessChecker::access(Manner manner, const void* code) const {
  return {ordering_.now(), site_of(code), static_cast<std::uint16_t>(thread_), manner};
}

template <class Visit>
void AccessChecker::for_each_cell(Range range, const Access& access, bool writes, Visit visit) {
  while (range.begin < range.end) {
    Page& page = shadow_.page_at(range.begin);
    const Range part{range.begin, std::min(range.end, (page.number + 1) << Page::bits)};
    const bool is_plain =
        page.space <= Space::shared && page.usable.has(part.begin) && part.end <= page.usable.end;
    if (is_plain || is_checked(page, part, access, writes)) {
      std::uintptr_t address = part.begin;
      for (Cell& cell : shadow_.cells(page, part)) {
        const std::uintptr_t begin = std::exchange(address, address + (1U << page.cell_bits));
        visit(page, cell, Range{begin, address});
      }
    }
    range.begin = part.end;
  }
}

// For an access to the host's memory, or beside an allocation or a shared variable.
bool AccessChecker::is_checked(const Page& page, Range range, const Access& access, bool writes) {
  if (page.space == Space::host_heap && uses_heap_) return false;
  if (page.space > Space::shared && !checks_pointers_) return true;
  // A read beside shared memory gives poison, which is a fault only if it reaches a result.
  if ((page.space == Space::shared && !writes) || error_ != host_cuda::cudaSuccess) return false;

  error_ = host_cuda::cudaErrorIllegalAddress;
  message_ = writes ? "the kernel wrote " : "the kernel read ";
  if (page.space > Space::shared) {
    message_ += page.space == Space::host_stack ? "the host's stack" : "the host's heap";
    message_ += ", which is no device memory,";
  } else {
    message_ += range.begin < page.usable.begin ? "before the " : "past the ";
    message_ += std::to_string(page.usable.size()) + " bytes of ";
    message_ +=
        page.space == Space::shared ? memory_name(page.space, page.variable) : "an allocation";
  }
  message_ += " at " + source_line(access.site) + in_this_block();
  return false;
}

void AccessChecker::read(Range range, Manner manner, const void* code) {
  running_ = false;
  if (range.begin < stored_.end && stored_.begin < range.end) finish_store();
  const Access read = access(manner, code);
  recent_loads_[load_count_++ % recent_loads_.size()] = {range.begin, read.site};
  for_each_cell(range, read, false,
                [&](const Page& page, Cell& cell, Range) { note_read(page, cell, read); });
  running_ = true;
}

void AccessChecker::write(Range range, Manner manner, const void* code) {
  running_ = false;
  finish_store();
  stored_ = range;
  store_ = access(manner, code);
  if (before_store_.size() < range.size()) before_store_.resize(range.size());
  with_size(range.size(), [&](std::size_t size) {
    return std::memcpy(before_store_.data(), bytes_at(range.begin), size);
  });
  running_ = true;
}

void AccessChecker::finish_store() {
  if (stored_.size() == 0) return;
  const Range whole = std::exchange(stored_, {});
  if (is_strong(store_)) ordering_.publish();
  for_each_cell(whole, store_, true, [&](const Page& page, Cell& cell, Range range) {
    const unsigned char* before = before_store_.data() + (range.begin - whole.begin);
    store_.changed = with_size(range.size(), [&](std::size_t size) {
      return std::memcmp(before, bytes_at(range.begin), size) != 0;
    });
    note_write(page, cell, store_);
  });
}

void AccessChecker::atomic(Range range, bool writes, const void* code) {
  if (stack_.has(range.begin) || thread_variables_.has(range.begin)) return;
  for (const Load& load :
       std::span(recent_loads_).first(std::min(load_count_, recent_loads_.size()))) {
    if (range.has(load.address)) guesses_.insert(load.site);
  }
  Access update = access(Manner::atomic, code);
  update.changed = writes;
  if (writes) ordering_.publish();
  for_each_cell(range, update, writes, [&](const Page& page, Cell& cell, Range) {
    if (!writes) return note_read(page, cell, update);
    if (is_strong(cell.write)) ordering_.acquire(thread_, cell.write.time);
    note_write(page, cell, update);
  });
}

// Each block has shared memory of its own.
bool AccessChecker::is_before(const Page& page, const Access& earlier, bool was_read) const {
  if (earlier.time == 0) return true;
  if (page.space == Space::shared && !ordering_.is_of_this_block(earlier.time)) return true;
  return ordering_.is_before(earlier.thread, earlier.time, was_read, thread_);
}

void AccessChecker::note_read(const Page& page, Cell& cell, const Access& read) {
  if (is_strong(read) && is_strong(cell.write)) ordering_.acquire(thread_, cell.write.time);
  if (cell.write.changed && !is_before(page, cell.write, false)) {
    conflict(page, cell.write, true, read, false);
  }
  cell.reads[is_before(page, cell.reads[0], true) ? 0 : 1] = read;
}

// A store of the value that is there disturbs nobody, but a later store of another one races with
// it.
void AccessChecker::note_write(const Page& page, Cell& cell, const Access& write) {
  if (write.changed) {
    if (!is_before(page, cell.write, false)) conflict(page, cell.write, true, write, true);
    for (const Access& other : cell.reads) {
      if (!is_before(page, other, !other.changed))
        conflict(page, other, other.changed, write, true);
    }
    // Other threads' atomics race with the plain store, though not with this one.
    if (is_strong(write) && !is_strong(cell.write) && cell.write.time != 0) {
      cell.reads[0] = cell.write;
      cell.reads[0].changed = true;
    }
  } else if (cell.write.thread == write.thread && cell.write.time == write.time) {
    return;
  }
  cell.write = write;
}

void AccessChecker::conflict(const Page& page, const Access& earlier, bool earlier_writes,
                             const Access& later, bool later_writes) {
  const bool both_write = earlier_writes && later_writes;
  const auto both = [&](Manner manner) {
    return earlier.manner == manner && later.manner == manner;
  };
  // Volatile serves for flags, and those come with fences or are one block's word to the others. It
  // is no substitute for a barrier.
  const bool is_flag = ordering_.has_fences() || (page.space != Space::shared && !both_write);
  if (is_strong(earlier) && is_strong(later) && (is_flag || !both(Manner::volatile_access))) return;
  if (both_write && both(Manner::plain) && stores_may_compete_ && page.space != Space::shared)
    return;
  // Two copies may bring the same values, but the poison that they first write would differ.
  if (both_write && both(Manner::async_copy)) return;
  const Access* const load = !earlier_writes ? &earlier : !later_writes ? &later : nullptr;
  const bool is_doubtful =
      load != nullptr && (load == &later ? earlier : later).manner == Manner::atomic;
  if (error_ != host_cuda::cudaSuccess || (is_doubtful && doubtful_.contains(load->site))) return;
  const Race race{earlier,
                  earlier_writes,
                  later,
                  later_writes,
                  !ordering_.is_of_this_block(earlier.time),
                  page.space,
                  page.variable,
                  in_this_block()};
  if (is_doubtful) {
    doubtful_.emplace(load->site, race);
  } else {
    report(race);
  }
}

void AccessChecker::report(const Race& race) {
  error_ = host_cuda::cudaErrorLaunchFailure;
  const auto part = [](const Access& access, bool writes, const char* whose) {
    return "thread " + std::to_string(access.thread) + whose + ' ' + deed(access, writes) + " at " +
           source_line(access.site);
  };
  message_ =
      race_prefix + memory_name(race.space, race.variable) + race.block + ": " +
      part(race.later, race.later_writes, "") + ", and " +
      part(race.earlier, race.earlier_writes, race.between_blocks ? " of another block" : "");
}

}  // namespace opcert::host
