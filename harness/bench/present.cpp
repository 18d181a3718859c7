#include <opcert/harness/bench/present.h>

#include <opcert/harness/bench/chart.h>
#include <opcert/harness/report/files/measure_json.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert::bench {
namespace {

using measure::Json;

std::optional<double> share_of_copy(const Timings& timings, std::size_t index) {
  const Timing& timing = timings.workloads[index];
  if (!timing.is_timed() || !timings.plain_copy.is_timed()) return std::nullopt;
  return timing.gigabytes_per_second() / timings.plain_copy.gigabytes_per_second();
}

// Above 1 where the first backend is the faster.
std::optional<double> ratio(const std::vector<Timings>& timings, std::size_t index) {
  if (timings.size() < 2) return std::nullopt;
  const Timing& first = timings[0].workloads[index];
  const Timing& second = timings[1].workloads[index];
  if (!first.is_timed() || !second.is_timed()) return std::nullopt;
  return second.seconds.median / first.seconds.median;
}

Json side_json(const std::vector<Case>& workloads, const BackendInfo& backend,
               const Timings& timings) {
  Json json{{"backend", measure::backend_json(backend)},
            {"clock", backend.memory == OPCERT_MEMORY_CUDA ? "device" : "host"},
            {"cold_cache", backend.memory != OPCERT_MEMORY_OWN}};
  if (timings.plain_copy.is_timed()) json["copy_gbps"] = timings.plain_copy.gigabytes_per_second();
  json["workloads"] = Json::array();
  for (std::size_t i = 0; i < workloads.size(); ++i) {
    const Timing& timing = timings.workloads[i];
    Json one{{"name", workloads[i].name},
             {"op", workloads[i].op},
             {"dtype", name(main_dtype(workloads[i]))},
             {"status", name(timing.state)},
             {"reason", timing.reason}};
    if (timing.is_timed()) {
      one.update({{"bytes", timing.bytes},
                  {"samples", timing.samples},
                  {"seconds", timing.seconds.median},
                  {"deviation", timing.seconds.deviation},
                  {"gbps", timing.gigabytes_per_second()},
                  {"paths", timing.paths}});
    }
    if (timing.operations > 0) {
      one.update({{"operations", timing.operations}, {"tflops", timing.teraflops()}});
    }
    if (const auto share = share_of_copy(timings, i)) one["share_of_copy"] = *share;
    json["workloads"].push_back(one);
  }
  return json;
}

std::string method_text(const BackendInfo& backend, const Timing& copied) {
  if (backend.memory == OPCERT_MEMORY_OWN) {
    return strfmt("{} has memory of its own: it is timed by the host's clock, with warm caches.",
                  backend.name);
  }
  const char* clock = backend.memory == OPCERT_MEMORY_CUDA ? "GPU" : "host";
  std::string text =
      strfmt("{} is timed by the {}'s clock, with a cold cache.", backend.name, clock);
  if (!copied.is_timed()) return text;
  return strfmt("{} A plain copy there runs at {} GB/s.", text,
                rate_text(copied.gigabytes_per_second()));
}

std::string rate_cell(const Timing& timing) {
  return timing.is_timed() ? rate_text(timing.gigabytes_per_second()) : "";
}

bool counts_operations(const Timings& timings) {
  return std::ranges::any_of(timings.workloads,
                             [](const Timing& one) { return one.operations > 0; });
}

std::vector<std::string> row_of(const Case& test, const std::vector<BackendInfo>& backends,
                                const std::vector<Timings>& timings, std::size_t index) {
  const Timing& timing = timings[0].workloads[index];
  const std::optional<double> share = share_of_copy(timings[0], index);
  std::vector<std::string> row{test.name, std::string(name(main_dtype(test))),
                               timing.is_timed() ? rate_text(timing.seconds.median * 1e6) : "",
                               rate_cell(timing), share ? strfmt("{:.0f}%", *share * 100) : ""};
  if (counts_operations(timings[0])) {
    row.push_back(timing.operations > 0 ? rate_text(timing.teraflops()) : "");
  }
  if (timings.size() > 1) {
    const std::optional<double> times = ratio(timings, index);
    row.push_back(rate_cell(timings[1].workloads[index]));
    row.push_back(times ? strfmt("{:.2f}", *times) : "");
  }
  std::vector<std::string> remarks;
  for (std::size_t side = 0; side < timings.size(); ++side) {
    const Timing& one = timings[side].workloads[index];
    if (one.is_timed()) continue;
    remarks.push_back(strfmt("{} {}: {}", backends[side].name, name(one.state), one.reason));
  }
  row.push_back(join(remarks, "; "));
  return row;
}

}  // namespace

measure::Presentation present(const std::vector<Case>& workloads,
                              const std::vector<BackendInfo>& backends,
                              const std::vector<Timings>& timings) {
  Section section{.id = "bench",
                  .heading = "Speed",
                  .table = {{"workload", "dtype", "microseconds", "GB/s", "of a copy"}},
                  .align = "llrrr"};
  if (counts_operations(timings[0])) {
    section.table[0].emplace_back("TFLOP/s");
    section.align += 'r';
  }
  if (backends.size() > 1) {
    section.table[0].insert(section.table[0].end(), {"GB/s of " + backends[1].name, "ratio"});
    section.align += "rr";
  }
  section.table[0].emplace_back("not timed");
  section.align += 'l';

  std::vector<Json> sides;
  for (std::size_t side = 0; side < backends.size(); ++side) {
    section.paragraphs.push_back(method_text(backends[side], timings[side].plain_copy));
    sides.push_back(side_json(workloads, backends[side], timings[side]));
  }
  for (std::size_t i = 0; i < workloads.size(); ++i) {
    section.table.push_back(row_of(workloads[i], backends, timings, i));
    if (const auto times = ratio(timings, i)) sides[0]["workloads"][i]["ratio"] = *times;
  }
  const std::string svg = chart(workloads, backends, timings);
  section.figures = {{"GB/s of the least bytes that each call must read and write", svg}};
  return {section, {{"bench.svg", svg}, {"bench.json", measure::document_text(sides, 1)}}};
}

}  // namespace opcert::bench
