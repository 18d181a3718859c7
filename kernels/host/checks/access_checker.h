// Checks each load and store of a kernel: for races, and for memory that a GPU could not reach.
//
// The compiler's thread-sanitiser instrumentation reports them (hooks.cpp). Nothing here throws
// while the kernel runs, since the compiler takes those calls to be harmless.
#pragma once

#include <opcert/kernels/host/checks/shadow.h>

#include <set>

namespace opcert::host {

class AccessChecker {
 public:
  explicit AccessChecker(SharedMemory& shared) : shadow_(shared) {}

  // Memory that a kernel takes from the heap cannot be told from the host's, so `uses_heap` leaves
  // the heap unchecked.
  void begin_launch(const Grid& grid, Schedule schedule, bool uses_heap);
  void begin_block() { ordering_.begin_block(); }
  // These two throw Fault: after each block, and after the last.
  void throw_if_faulty() const;
  void end_launch();
  void clear();

  Ordering& ordering() { return ordering_; }
  void fence(Scope scope) { ordering_.fence(thread_, scope); }

  void switch_to(int thread, Range stack);
  // Accesses count only from `resume` to `pause`, which says whether they did.
  void resume() { running_ = true; }
  bool pause();
  // True now and then for a thread that keeps looking at what others may write.
  bool may_be_spinning() { return ++looks_ % 256 == 0; }

  bool watches(Range range) const {
    return running_ && !stack_.has(range.begin) && !thread_variables_.has(range.begin);
  }
  // Each comes before the access. `code` is the address that the kernel goes on at.
  void read(Range range, Manner manner, const void* code);
  void write(Range range, Manner manner, const void* code);
  void atomic(Range range, bool writes, const void* code);  // while paused

 private:
  struct Race {
    Access earlier;
    bool earlier_writes;
    Access later;
    bool later_writes;
    bool between_blocks;
    Space space;
    const char* variable;
    std::string block;
  };
  struct Load {
    std::uintptr_t address = 0;
    Site site = 0;
  };

  Access access(Manner manner, const void* code) const;
  template <class Visit>
  void for_each_cell(Range range, const Access& access, bool writes, Visit visit);
  bool is_checked(const Page& page, Range range, const Access& access, bool writes);
  void note_read(const Page& page, Cell& cell, const Access& read);
  void note_write(const Page& page, Cell& cell, const Access& write);
  void finish_store();
  bool is_before(const Page& page, const Access& earlier, bool was_read) const;
  void conflict(const Page& page, const Access& earlier, bool earlier_writes, const Access& later,
                bool later_writes);
  void report(const Race& race);

  bool running_ = false;
  int thread_ = 0;
  Range stack_;
  Range thread_variables_;
  unsigned looks_ = 0;
  bool checks_pointers_ = false;
  bool uses_heap_ = false;
  bool stores_may_compete_ = false;

  // Whether a store changes anything shows only once it is done.
  Range stored_;
  Access store_;
  std::vector<unsigned char> before_store_;

  // A plain load just before an atomic of the same address is only a guess at its value, as in a
  // loop around atomicCAS. Races of a load with an atomic wait until the launch has shown which
  // are.
  std::array<Load, 16> recent_loads_;
  std::size_t load_count_ = 0;
  std::set<Site> guesses_;
  std::map<Site, Race> doubtful_;

  host_cuda::cudaError_t error_ = host_cuda::cudaSuccess;
  std::string message_;

  Ordering ordering_;
  Shadow shadow_;
};

// Null unless this thread of the host is running a kernel that opcert-hostcc has compiled.
inline constinit thread_local AccessChecker* active_checker = nullptr;

inline void check_access(Range range, bool writes, Manner manner, const void* code) {
  AccessChecker* const checker = active_checker;
  if (checker == nullptr || !checker->watches(range) || range.size() == 0) return;
  writes ? checker->write(range, manner, code) : checker->read(range, manner, code);
}

}  // namespace opcert::host
