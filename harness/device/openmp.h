// The number of threads that a kernel gets from OpenMP. opcert links no runtime: a backend brings
// its own, a process may hold several, and a plug-in's is in no global scope.
#pragma once

#include <cstdint>
#include <vector>

namespace opcert::detail {

class OpenMpRuntimes {
 public:
  // While one lives, the parallel regions that this thread starts have that many threads.
  class Threads {
   public:
    Threads(OpenMpRuntimes& runtimes, int count);
    ~Threads();
    Threads(const Threads&) = delete;
    Threads& operator=(const Threads&) = delete;

   private:
    OpenMpRuntimes& runtimes_;
  };

  // Whether none was loaded when a number was last set.
  bool empty() const { return loaded_.empty(); }

 private:
  struct Loaded {
    void (*set_threads)(int);
    int (*get_threads)();
    void (*set_dynamic)(int);
    int (*get_dynamic)();
    int threads_outside = 1;
    int dynamic_outside = 0;
  };

  void look_in(const char* library);
  void refresh();

  std::vector<Loaded> loaded_;
  std::uint64_t libraries_seen_ = 0;  // as the loader counts them
};

}  // namespace opcert::detail
