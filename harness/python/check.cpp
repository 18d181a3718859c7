#include <opcert/harness/python/check.h>

#include <opcert/harness/execution/executor.h>
#include <opcert/harness/python/fused.h>
#include <opcert/harness/python/messages.h>
#include <opcert/harness/report/text/finding_text.h>
#include <opcert/harness/support/float_mode.h>
#include <opcert/specs/plan/plan.h>
#include <opcert/specs/strfmt.h>

#include <chrono>

namespace opcert::python {
namespace {

constexpr std::int64_t batch_size = 32;
constexpr std::chrono::seconds shrink_time{20};

class Checker {
 public:
  Checker(Executor& executor, const OpSpec& op, const opcert_py_request& request)
      : executor_(executor),
        op_(op),
        domain_(executor.domain(op).value_or(op.domain)),
        plan_(op, domain_, parse_profile(request.profile), request.seed),
        fail_on_(parse_severity(request.fail_on)) {}

  std::string run() {
    try {
      // A pedantic fault must not hide a graver one.
      for (std::int64_t first = 0; first < plan_.size() && !has_grave_fault();
           first += batch_size) {
        run_batch(first);
      }
      if (found_) shrink(*found_);
    } catch (const DeviceLost& lost) {
      found_ = {.smallest = running_.at(lost.first), .outcome = lost.outcome};
      found_->diagnosis.text = strfmt(
          "the device was lost, at this call or one of the next {}; `opcert run` can shrink that",
          lost.count - 1);
    }
    return result();
  }

 private:
  bool has_grave_fault() const {
    return found_ && severity(found_->outcome.kind) != Severity::pedantic;
  }

  void run_batch(std::int64_t first) {
    running_.clear();
    for (std::int64_t index = first; index < std::min(first + batch_size, plan_.size()); ++index) {
      running_.push_back(plan_.at(index));
    }
    const std::vector<Outcome> outcomes = executor_.run(running_);
    for (std::int64_t i = 0; i < std::ssize(outcomes); ++i) {
      const Outcome& outcome = outcomes[i];
      for (const std::string& note : outcome.notes) ++notes_[note];
      if (!outcome.failed()) {
        ++(outcome.passed() ? passed_ : unsupported_);
        continue;
      }
      const Severity grade = severity(outcome.kind);
      if (grade > fail_on_ || (found_ && grade >= severity(found_->outcome.kind))) continue;
      found_ = {.smallest = running_[i], .outcome = outcome, .first_index = first + i};
    }
  }

  Outcome probe(const Case& test) {
    running_ = {test};
    try {
      return executor_.run(test);
    } catch (const Error& error) {
      return {.status = Status::not_run, .message = error.what()};
    }
  }

  void shrink(Finding& finding) {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point began = Clock::now();
    const Triage result =
        triage(op_, domain_, finding.smallest, finding.outcome,
               {finding.first_index, [this](std::int64_t index) { return plan_.at(index); }},
               {.run = [this](const Case& test) { return probe(test); },
                .shrink_expired = [began] { return Clock::now() - began > shrink_time; },
                .expired = [began] { return Clock::now() - began > 2 * shrink_time; }});
    finding.smallest = result.smallest;
    finding.outcome = result.outcome;
    finding.diagnosis = result.diagnosis;
    finding.reproduced = result.reproduced;
  }

  std::string result() {
    std::vector<std::string> notes;
    notes.reserve(notes_.size());
    for (const auto& [note, count] : notes_)
      notes.push_back(strfmt("{}:{}", python::quoted(note), count));
    const std::string counts = strfmt(R"("passed":{},"unsupported":{},"notes":{{{}}})", passed_,
                                      unsupported_, join(notes, ","));
    if (!found_) return "{" + counts + "}";
    for (int i = 0; i < found_->smallest.operand_count(); ++i) {
      found_->operand_names.push_back(operand_name(op_, found_->smallest, i));
    }
    return strfmt(R"({{{},"kind":"{}","diagnosis":{},"text":{}}})", counts,
                  name(found_->outcome.kind), python::quoted(found_->diagnosis.text),
                  python::quoted(format_finding(*found_)));
  }

  Executor& executor_;
  const OpSpec& op_;
  Domain domain_;
  Plan plan_;
  Severity fail_on_;
  std::vector<Case> running_;
  std::optional<Finding> found_;
  std::int64_t passed_ = 0;
  std::int64_t unsupported_ = 0;
  std::map<std::string, std::int64_t> notes_;
};

}  // namespace

std::string check(Backend backend, const opcert_py_request& request) {
  const detail::OwnFloatMode mode;
  Catalogue catalogue = request.fused != nullptr ? Catalogue() : Catalogue::builtin();
  if (request.fused != nullptr) catalogue.add(fused_op(request.op, *request.fused));
  Executor executor(catalogue, std::move(backend),
                    {.accuracy = request.fast != 0 ? Accuracy::fast : Accuracy::strict});
  return Checker(executor, catalogue.at(request.op).spec, request).run();
}

}  // namespace opcert::python
