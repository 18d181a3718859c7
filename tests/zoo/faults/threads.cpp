// Kernels that share their work out among OpenMP's threads, or among a pool of their own.
#include <algorithm>
#include <cstdlib>

#include "zoo/zoo.h"

#ifdef _OPENMP

// Each compiler has an <omp.h> of its own, which the linter's lacks.
extern "C" int omp_get_thread_num();
extern "C" int omp_get_num_threads();
extern "C" int omp_get_max_threads();

namespace opcert::zoo {
namespace {

using enum Kind;

struct Share {
  std::int64_t begin;
  std::int64_t end;
};

Share rounded_down(std::int64_t count, int thread, int threads) {
  return {count / threads * thread, count / threads * (thread + 1)};
}

Share with_remainder(std::int64_t count, int thread, int threads) {
  return {count * thread / threads, count * (thread + 1) / threads};
}

Share of_eight_slots(std::int64_t count, int thread, int threads) {
  return thread < 8 ? with_remainder(count, thread, threads) : Share{0, 0};
}

Share without_serial_tail(std::int64_t count, int thread, int threads) {
  return threads == 1 ? Share{0, count / 4 * 4} : with_remainder(count, thread, threads);
}

template <auto share_of>
void on_threads(Job& job, int threads) {
  const Tensor& values = job.right();
  const Tensor& result = job.result();
#pragma omp parallel num_threads(threads)
  {
    const Share own = share_of(values.numel(), omp_get_thread_num(), omp_get_num_threads());
    for (std::int64_t i = own.begin; i < own.end; ++i) result.set_bytes(i, values.at(i));
  }
}

template <auto share_of>
void in_parallel(Job& job) {
  on_threads<share_of>(job, omp_get_max_threads());
}

void even_shares_past_a_grain(Job& job) {
  on_threads<rounded_down>(job, job.x().numel() > 32768 ? omp_get_max_threads() : 1);
}

void threads_of_the_first_call(Job& job) {
  static const int threads = omp_get_max_threads();
  on_threads<rounded_down>(job, threads);
}

void pool_of_its_own(Job& job) {
  static const std::int64_t threads = [] {
    const char* const given = std::getenv("OMP_NUM_THREADS");
    return given == nullptr ? 4 : std::strtol(given, nullptr, 10);
  }();
  job.write_only([&](std::int64_t i) { return i < job.x().numel() / threads * threads; });
}

}  // namespace

std::vector<Specimen> thread_faults() {
  constexpr std::string_view threads = "Threads";
  const std::vector<Kind> left_out{unwritten_output};
  // clang-format off
  std::vector<Specimen> list{
      {"even_shares", "floor", threads, "gives each thread n / threads elements",
       in_parallel<rounded_down>, left_out, {"threads>1", "elements%threads!=0"}},
      {"even_shares_past_a_grain", "floor", threads, "does so only past 32,768 elements",
       even_shares_past_a_grain, left_out,
       {"threads>1", "elements>32768", "elements%threads!=0"}, 80000},
      {"threads_of_the_first_call", "floor", threads, "does so with the threads that its first call had",
       threads_of_the_first_call, {unwritten_output, unstable}, {"elements%3!=0"}},
      {"pool_of_its_own", "floor", threads, "does so in a pool that it sizes by `OMP_NUM_THREADS`",
       pool_of_its_own, left_out, {"elements%3!=0"}},
      {"slots_for_eight_threads", "floor", threads, "has room for the work of eight threads",
       in_parallel<of_eight_slots>, left_out, {"threads>8"}},
      {"serial_path_drops_tail", "floor", threads, "its path for one thread drops the tail of its vectors",
       in_parallel<without_serial_tail>, left_out, {"threads<2", "elements%4!=0"}},
      {"shares_with_remainder", "floor", "Right", "shares the elements out among any number of threads",
       in_parallel<with_remainder>},
  };
  // clang-format on
  for (Specimen& specimen : list) specimen.domain = {.dtypes = OPCERT_F32, .forms = OPCERT_NEW};
  return list;
}

}  // namespace opcert::zoo

#else

std::vector<opcert::zoo::Specimen> opcert::zoo::thread_faults() { return {}; }

#endif
