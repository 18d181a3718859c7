// opcert-bench: the part of `opcert bench` that runs on Google Benchmark, which comes only as a
// shared library. The kernels stay in opcert's workers, so each iteration asks for its time.
//
// It reads and writes lines:
//   > run REPETITIONS BYTES NAME
//   < time                   for each repetition
//   > SECONDS                0 or less to give up
//   < done MEDIAN DEVIATION
//   > keep                   that run is to be in the report
// At the end of its input it writes Google Benchmark's JSON report.
#include <benchmark/benchmark.h>

#include <cstdint>
#include <iostream>
#include <string>
#include <vector>

namespace {

using Runs = std::vector<benchmark::BenchmarkReporter::Run>;

class Collector final : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const Runs& more) override { runs.insert(runs.end(), more.begin(), more.end()); }

  double seconds(const std::string& aggregate) const {
    for (const Run& run : runs) {
      if (run.aggregate_name != aggregate) continue;
      return run.GetAdjustedRealTime() / benchmark::GetTimeUnitMultiplier(run.time_unit);
    }
    return 0;
  }

  Runs runs;
};

Runs run(const std::string& name, int repetitions, std::int64_t bytes) {
  bool given_up = false;
  const auto body = [&](benchmark::State& state) {
    while (state.KeepRunning()) {
      double seconds = 0;
      if (!given_up) {
        std::cout << "time\n" << std::flush;
        given_up = !(std::cin >> seconds) || seconds <= 0;
      }
      state.SetIterationTime(given_up ? 1 : seconds);
    }
    state.SetBytesProcessed(bytes);
  };
  // One call to a repetition, so that the median is of single calls.
  benchmark::RegisterBenchmark(name.c_str(), body)
      ->UseManualTime()
      ->Iterations(1)
      ->Repetitions(repetitions)
      ->Unit(benchmark::kMicrosecond);
  Collector collector;
  benchmark::RunSpecifiedBenchmarks(&collector, ".");
  benchmark::ClearRegisteredBenchmarks();
  std::cout << "done " << collector.seconds("median") << ' ' << collector.seconds("stddev") << '\n'
            << std::flush;
  return collector.runs;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 || std::string(argv[1]) != "serve") {
    std::cerr << "opcert-bench is started by `opcert bench`, not by hand\n";
    return 2;
  }
  argc = 1;
  benchmark::Initialize(&argc, argv);
  std::cout.precision(17);
  std::cout << "ready\n" << std::flush;

  Runs last;
  Runs kept;
  for (std::string word; std::cin >> word;) {
    if (word == "keep") {
      kept.insert(kept.end(), last.begin(), last.end());
      continue;
    }
    int repetitions = 0;
    std::int64_t bytes = 0;
    std::string name;
    if (!std::getline(std::cin >> repetitions >> bytes >> std::ws, name)) return 2;
    last = run(name, repetitions, bytes);
  }
  benchmark::JSONReporter report;
  report.ReportContext({});
  report.ReportRuns(kept);
  report.Finalize();
  return 0;
}
