#include <opcert/harness/sweep/present.h>

#include <opcert/harness/report/files/findings_dir.h>
#include <opcert/harness/report/files/measure_json.h>
#include <opcert/harness/support/text.h>
#include <opcert/harness/sweep/plot.h>
#include <opcert/specs/strfmt.h>

#include <set>

namespace opcert::sweep {
namespace {

using measure::Json;
using measure::number_json;
using measure::Segment;

Json input_json(DType dtype, std::int64_t place) {
  const Patterns patterns(dtype);
  return {{"input", number_json(patterns.value(place))},
          {"bits", strfmt("{:#0{}x}", patterns.bits(place), 2 + 2 * size_of(dtype))}};
}

Json attr_json(const Attr& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag;
  if (const auto* whole = std::get_if<std::int64_t>(&value)) return *whole;
  if (const auto* real = std::get_if<double>(&value)) return number_json(*real);
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  return nullptr;
}

Json sweep_json(const Sweep& sweep, const std::string& plot_file) {
  const DType dtype = sweep.swept.dtype;
  const Segment& total = sweep.total;
  Json json{{"op", sweep.swept.op},        {"attrs", Json::object()},
            {"dtype", name(dtype)},        {"accuracy", name(sweep.accuracy)},
            {"status", name(sweep.state)}, {"reason", sweep.reason},
            {"inputs", total.count},       {"exhaustive", total.count == Patterns(dtype).size()},
            {"seconds", sweep.seconds}};
  for (const auto& [attr, value] : sweep.swept.attrs) json["attrs"][attr] = attr_json(value);
  if (total.count == 0) return json;

  json.update({{"call", name(sweep.call)},
               {"broken", total.broken},
               {"excused", total.excused},
               {"identical", sweep.identical},
               {"max_ulp", number_json(total.error)}});
  if (total.error > 0) {
    json["worst"] = input_json(dtype, total.worst);
    json["worst"].update({{"got", number_json(total.got)}, {"exact", number_json(total.exact)}});
  }
  if (total.broken > 0) {
    const auto& [kind, witness] = *total.witnesses.begin();
    json["first_broken"] = input_json(dtype, witness);
    json["first_broken"]["kind"] = name(kind);
  }
  json["plot"] = plot_file;
  Json& bins = json["bins"];
  for (const Segment& bin : sweep.bins) {
    bins.push_back(Json::array({number_json(Patterns(dtype).value(bin.first)), bin.count,
                                number_json(bin.error), bin.broken}));
  }
  return json;
}

// From "inputs" on.
std::vector<std::string> cells(const Sweep& sweep) {
  const Segment& total = sweep.total;
  const DType dtype = sweep.swept.dtype;
  std::string remark(name(sweep.state));
  if (total.broken > 0) {
    const auto& [kind, witness] = *total.witnesses.begin();
    remark += strfmt(": {} at {}", name(kind), input_text(dtype, witness));
  } else if (!sweep.reason.empty()) {
    remark += ": " + sweep.reason;
  }
  if (total.count == 0) return {"0", "", "", "", "", remark};
  return {grouped(total.count),
          ulp_text(total.error),
          total.error > 0 ? input_text(dtype, total.worst) : "",
          grouped(total.broken),
          strfmt("{:.2f}", sweep.seconds),
          remark};
}

std::string plot_file(const measure::SweptOp& swept, std::set<std::string>& taken) {
  std::string stem = file_stem(swept.op);
  for (const auto& [attr, value] : swept.attrs) {
    const auto* text = std::get_if<std::string>(&value);
    stem += '-' + file_stem(text != nullptr ? *text : to_string(value));
  }
  // Names may differ only in what a file's cannot hold.
  const auto file = [&] { return strfmt("sweep/{}-{}.svg", stem, name(swept.dtype)); };
  while (!taken.insert(file()).second) stem += '_';
  return file();
}

}  // namespace

std::vector<std::string> plot_files(const std::vector<Sweep>& sweeps) {
  std::set<std::string> taken;
  for (const Sweep& sweep : sweeps) plot_file(sweep.swept, taken);
  return {taken.begin(), taken.end()};
}

measure::Presentation present(const std::vector<BackendInfo>& backends,
                              const std::vector<std::vector<Sweep>>& sweeps) {
  measure::Presentation result{
      {.id = "sweep",
       .heading = "Accuracy on every input",
       .paragraphs = {"The error is the distance from the true result, in units in the last place "
                      "of that result. Broken inputs are those outside the op's rule, which may "
                      "allow many ulp where it bounds the absolute error."},
       .table = {{"op", "dtype", "inputs", "max ulp", "at", "broken", "seconds", "status"}},
       .align = "llrrrrrl"}};
  Section& section = result.section;
  const bool has_two = backends.size() > 1;
  if (has_two) {
    section.table[0].insert(section.table[0].begin() + 2, "backend");
    section.align.insert(2, "l");
  }
  std::vector<Json> sides;
  for (const BackendInfo& backend : backends) {
    sides.push_back({{"backend", measure::backend_json(backend)}, {"sweeps", Json::array()}});
  }

  std::set<std::string> taken;
  for (std::size_t i = 0; i < sweeps[0].size(); ++i) {
    const measure::SweptOp& swept = sweeps[0][i].swept;
    const std::string file = plot_file(swept, taken);
    std::vector<Curve> curves;
    bool has_results = false;
    for (std::size_t side = 0; side < backends.size(); ++side) {
      const Sweep& sweep = sweeps[side][i];
      sides[side]["sweeps"].push_back(sweep_json(sweep, file));
      curves.push_back({backends[side].name, &sweep});
      has_results = has_results || sweep.total.count > 0;
      std::vector<std::string>& row = section.table.emplace_back(cells(sweep));
      if (has_two) row.insert(row.begin(), backends[side].name);
      row.insert(row.begin(), {label(swept), std::string(name(swept.dtype))});
    }
    if (!has_results) continue;
    const std::string svg = plot(curves);
    result.files.push_back({file, svg});
    section.figures.push_back({strfmt("{}, {}", label(swept), name(swept.dtype)), svg});
  }
  result.files.push_back({"sweep.json", measure::document_text(sides, -1)});
  return result;
}

}  // namespace opcert::sweep
