#include <opcert/harness/stored/rerun.h>

#include <opcert/harness/report/files/marks_text.h>
#include <opcert/harness/run/runner.h>
#include <opcert/harness/stored/libraries.h>
#include <opcert/harness/support/sha256.h>
#include <opcert/harness/support/text.h>
#include <opcert/harness/workers/worker_handle.h>
#include <opcert/specs/random.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <array>

namespace opcert {
namespace {

struct Pass {
  const std::string* op;
  std::int64_t index;
};

void compare_backends(const BackendInfo& stated, const BackendInfo& here, bool is_opcert,
                      Rerun& result) {
  if (const std::string sha256 = sha256_of_file(here.file); sha256 != stated.sha256) {
    // Two builds of one release of opcert differ, and have the same kernels.
    (is_opcert && stated.name == here.name ? result.notes : result.problems)
        .push_back(strfmt("the report is about another file than {}, whose SHA-256 is {}",
                          here.file, sha256));
  } else if (stated.name != here.name && !here.name.starts_with("python:")) {
    result.problems.push_back(strfmt("the report is about {}, not {}", stated.name, here.name));
  }
  if (stated.memory != here.memory) {
    result.problems.emplace_back("the report is about another kind of memory than the backend has");
  }
  if (std::tie(stated.version, stated.device, stated.driver) !=
      std::tie(here.version, here.device, here.driver)) {
    result.notes.push_back(strfmt("the rerun was on {}{}{}", describe(here),
                                  here.driver.empty() ? "" : ", ", here.driver));
  }
}

// A report without hashes, as those of 0.1.0 are, has the versions in the files' names.
void compare_libraries(const BackendInfo& stated, const BackendInfo& here,
                       const std::string& argument, Rerun& result) {
  const std::map<std::string, std::string> hashes = hash_libraries(here, argument);
  if (hashes.empty()) return;
  const bool by_hash = !stated.library_hashes.empty();
  std::map<std::string, std::array<std::string, 2>> sides;
  for (const auto& [file, mark] : by_hash ? stated.library_hashes : stated.libraries) {
    sides[by_hash ? file : file + ".so"][0] = mark;
  }
  for (const auto& [file, mark] : by_hash ? hashes : here.libraries) {
    sides[by_hash ? file : file + ".so"][1] = mark;
  }
  for (const auto& [file, marks] : sides) {
    if (marks[0] == marks[1] || belongs_to_system(file)) continue;
    result.problems.push_back(strfmt("the library {} is {} in the report, but {} here", file,
                                     marks[0].empty() ? "not loaded" : marks[0],
                                     marks[1].empty() ? "not loaded" : marks[1]));
  }
}

workers::Loaded load_backend(const RunOptions& options) {
  try {
    return workers::WorkerHandle(options, 0).start();
  } catch (const workers::Cancelled&) {
    throw Error("interrupted");
  }
}

// A report must not imply a check that this backend does not allow.
void compare_checks(const Report& report, const std::vector<std::string>& not_made_here,
                    Rerun& result) {
  for (const std::string& check : not_made_here) {
    if (std::ranges::count(report.checks_not_made, check) > 0) continue;
    // Guard pages on a GPU depend on the machine, not on the backend.
    const bool of_machine =
        report.backend.memory == OPCERT_MEMORY_CUDA && check == name(Kind::stray_read);
    (of_machine ? result.notes : result.problems)
        .push_back(strfmt("checks_not_made lacks {}, but that check cannot be made here", check));
  }
}

// An address means another case in another domain.
std::vector<Pass> passes_of(const Report& report, const BackendSummary& backend, Rerun& result) {
  std::vector<Pass> passes;
  for (const auto& [op, results] : report.plan_results) {
    const auto here = std::ranges::find(backend.ops, op, &OpSummary::name);
    const auto words = [](const std::optional<Domain>& one) {
      return one ? to_string(*one) : "none";
    };
    const std::string domain = here == backend.ops.end() ? "none" : words(here->domain);
    if (domain != words(results.domain)) {
      result.problems.push_back(strfmt(R"({}: its domain is "{}", but the backend's is "{}")", op,
                                       words(results.domain), domain));
      continue;
    }
    for (std::int64_t index = 0; index < std::ssize(results.marks); ++index) {
      const char letter = results.marks[index];
      if (letter == mark::passed || letter == mark::fallback) passes.push_back({&op, index});
    }
  }
  return passes;
}

// Every case has the same chance.
void keep_sample(std::vector<Pass>& passes, const Sample& sample) {
  const std::int64_t size = std::min(sample.size.value_or(std::ssize(passes)), std::ssize(passes));
  Random random(sample.seed);
  for (std::int64_t i = 0; i < size; ++i) {
    std::swap(passes[i], passes[random.between(i, std::ssize(passes) - 1)]);
  }
  passes.resize(size);
}

void compare_results(const RunRecord& record, const Report& again, Rerun& result) {
  for (const auto& [op, results] : again.plan_results) {
    const std::string& stated = record.report.plan_results.at(op).marks;
    if (!results.marks.empty() &&
        results.plan_summary.digest != record.report.plan_results.at(op).plan_summary.digest) {
      result.problems.push_back(op + ": the backend's plan is not the report's");
      continue;
    }
    std::int64_t refuted = 0;
    std::string first;
    for (std::size_t index = 0; index < std::min(results.marks.size(), stated.size()); ++index) {
      const char letter = results.marks[index];
      result.too_large += letter == mark::not_run ? 1 : 0;
      if (letter == mark::left_out || letter == mark::not_run || letter == mark::missing) continue;
      if (letter == mark::passed || (letter == mark::fallback && stated[index] == mark::fallback)) {
        ++result.confirmed;
      } else if (refuted++ == 0) {
        first = strfmt("{}, {}", address_at(op, index), describe_mark(letter));
      }
    }
    result.untried -= refuted;
    if (refuted == 0) continue;
    result.problems.push_back(
        strfmt("{}: {} that passed in the report did not here; the first is {}", op,
               counted(refuted, "case"), first));
  }
  result.untried -= result.confirmed + result.too_large;
  if (result.too_large > 0) {
    result.notes.push_back(counted(result.too_large, "case") + " did not fit this machine");
  }
}

}  // namespace

Rerun rerun(const RunRecord& record, RunOptions options, const Sample& sample) {
  Rerun result{.claimed = record.report.counts().passed};
  const workers::Loaded loaded = load_backend(options);
  const BackendSummary& backend = loaded.summary;
  compare_backends(record.report.backend, backend.info,
                   backend.info.file == options.worker_command.front(), result);
  compare_libraries(record.report.backend, backend.info, options.backend, result);
  std::vector<Pass> passes = passes_of(record.report, backend, result);
  keep_sample(passes, sample);
  if (passes.empty()) {
    compare_checks(record.report, loaded.checks_not_made, result);
    return result;
  }

  PlanWork work{.profile = std::get<PlanWork>(record.options.work).profile};
  options.accuracy = record.options.accuracy;
  for (const Pass& pass : passes) {
    work.addresses.push_back(address_at(*pass.op, pass.index));
    options.op_accuracy[*pass.op] = accuracy_of(record.options, *pass.op);
  }
  options.work = std::move(work);
  options.seed = record.options.seed;
  options.dtypes = record.options.dtypes;
  Report again = run(options);
  result.untried = std::ssize(passes);
  compare_checks(record.report, again.checks_not_made, result);
  compare_results(record, again, result);
  result.findings = std::move(again.findings);
  return result;
}

}  // namespace opcert
