#include <opcert/harness/stored/replan.h>

#include <opcert/backend.h>
#include <opcert/harness/certificate/eligibility.h>
#include <opcert/harness/certificate/plan_summary.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <set>
#include <thread>

namespace opcert {
namespace {

constexpr unsigned most_threads = 16;

struct Job {
  const OpSpec* op;
  Domain domain;
  bool with_large;
};

std::vector<Job> list_jobs(const RunRecord& record, const std::vector<OpSpec>& specs) {
  std::vector<Job> jobs;
  std::set<std::string> families;
  for (const OpSpec& op : specs) {
    const auto results = record.report.plan_results.find(op.name);
    if (results == record.report.plan_results.end()) continue;
    const Domain domain = results->second.domain.value_or(op.domain);
    from_c(to_c(domain));  // refuses what no backend could have declared
    const bool first = op.family.empty() || families.insert(op.family).second;
    jobs.push_back(
        {&op, domain.within(record.options.dtypes), first || !record.options.ops.empty()});
  }
  return jobs;
}

}  // namespace

bool has_same_suite(const RunRecord& record) {
  return record.certificate.suite_version == std::to_string(suite_number);
}

std::string other_suite_text(const RunRecord& record) {
  return strfmt("the report is of suite {}, and this opcert has suite {}; its plans need opcert {}",
                record.certificate.suite_version, suite_number, record.certificate.release);
}

void require_same_suite(const RunRecord& record) {
  if (!has_same_suite(record)) throw Error(other_suite_text(record));
}

void replan(const RunRecord& record, const std::function<void(Replanned)>& visit) {
  const RunOptions& options = record.options;
  const Profile profile = std::get<PlanWork>(options.work).profile;
  const bool for_verdicts = why_no_verdicts(options).empty();
  const std::vector<OpSpec> specs = builtin_specs();
  const std::vector<Job> jobs = list_jobs(record, specs);

  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < jobs.size(); i = next++) {
      const Job& job = jobs[i];
      const Plan plan(*job.op, job.domain, profile, options.seed);
      visit({*job.op, plan,
             for_verdicts ? summarise_for_verdicts(*job.op, job.domain, profile, plan)
                          : summarise_plan(plan),
             job.with_large});
    }
  };
  std::vector<std::future<void>> threads(
      std::clamp(std::thread::hardware_concurrency(), 1U, most_threads));
  for (std::future<void>& thread : threads) thread = std::async(std::launch::async, work);
  for (std::future<void>& thread : threads) thread.get();
}

}  // namespace opcert
