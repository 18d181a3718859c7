#include <opcert/harness/execution/preparer.h>

#include <opcert/harness/judge/judge.h>
#include <opcert/specs/attribute_limits.h>
#include <opcert/specs/strfmt.h>

#include <new>

namespace opcert::detail {
namespace {

// In the background windows are short, so that the device soon has work.
constexpr std::int64_t window_cost = std::int64_t{1} << 22;
constexpr std::int64_t background_window_cases = 48;
constexpr std::int64_t most_cost_ahead = std::int64_t{1} << 25;

Outcome unsupported(std::string why) {
  return {.status = Status::unsupported, .message = std::move(why)};
}

// In floating point, since the case may yet turn out to be absurd.
std::int64_t cost_of(const Case& test) {
  double elements = cost_of_a_case;
  for (const InputSpec& input : test.inputs) {
    double count = 1;
    for (const std::int64_t extent : input.shape()) count *= std::abs(static_cast<double>(extent));
    elements += count + 64;
  }
  elements *= static_cast<double>(1 + test.before.size());
  return static_cast<std::int64_t>(std::min(elements, 0x1p40));
}

}  // namespace

Outcome not_run(const char* why) { return {.status = Status::not_run, .message = why}; }

Preparer::Preparer(const Catalogue& catalogue, const Backend& backend,
                   const ExecutorOptions& options, const Target& target)
    : catalogue_(catalogue), backend_(backend), options_(options), target_(target) {
  target_.asks_device = false;
}

std::optional<Domain> Preparer::domain(const OpSpec& op) const {
  const std::optional<Domain> own = backend_.domain(op.name);
  // A backend that says yes to every op does not mean one of storage dtypes alone.
  if (!own || (op.dtypes & (all_dtypes | own->dtypes)).empty()) return std::nullopt;
  check_attribute_limits(own->attributes, op);
  return intersect(op.domain, *own);
}

void Preparer::learn(const Case& test) {
  for (const Case& earlier : test.before) learn(earlier);
  if (known_.contains(test.op)) return;
  const Op& op = catalogue_.at(test.op);
  const auto own = options_.op_accuracy.find(test.op);
  const Accuracy accuracy = own == options_.op_accuracy.end() ? options_.accuracy : own->second;
  known_.emplace(test.op, Known{&op, domain(op.spec), accuracy});
}

std::optional<std::string> Preparer::why_unsupported(const PreparedCase& prepared,
                                                     const Known& op) const {
  if (!op.domain) return strfmt("the backend has no {}", prepared.test->op);
  if ((backend_.table().flags & OPCERT_PREALLOCATED) != 0 &&
      prepared.test->call == CallForm::fresh && prepared.inference.validity == Validity::invalid) {
    return "an invalid call has no results to preallocate";
  }
  if (options_.ignore_domain && !unnamed_dtype(*op.domain, op.op->spec, *prepared.test)) {
    return std::nullopt;
  }
  const auto why = excludes(*op.domain, op.op->spec, *prepared.test);
  return why ? std::optional("outside the domain: " + *why) : std::nullopt;
}

std::unique_ptr<PreparedCase> Preparer::prepare(const Case& test, std::int64_t index,
                                                Outcome& outcome, int poison_step) const {
  const Known& op = known_.at(test.op);
  auto prepared = std::make_unique<PreparedCase>(test, index, *op.op, op.accuracy);
  prepared->poison_seed += poison_step;
  if (op.domain) prepared->own_accuracy = op.domain->own_accuracy();
  const std::optional<std::string> excluded = why_unsupported(*prepared, op);
  if (excluded) outcome = unsupported(*excluded);
  if (excluded && !test.expect) return nullptr;
  try {
    const bool inside =
        op.domain && !(options_.ignore_domain && excludes(*op.domain, op.op->spec, test));
    prepared->prepare(target_, inside ? op.domain->first_element_alignment() : 1);
    if (test.expect) {
      outcome = graver(outcome, check_claim(*test.expect, prepared->inference, op.op->reference,
                                            prepared->reference_call()));
    }
    if (!excluded) return prepared;
  } catch (const NoRoom& error) {
    if (!excluded) outcome = not_run(error.what());
  } catch (const std::bad_alloc&) {
    if (!excluded) outcome = not_run("the host ran out of memory");
  }
  return nullptr;
}

Lookahead::Lookahead(std::span<const Case> cases, ThreadPool* pool, bool in_background,
                     ThreadPool::Body prepare)
    : cases_(cases), pool_(pool), in_background_(in_background), prepare_(std::move(prepare)) {}

bool Lookahead::open_window() {
  const std::int64_t begin = started_;
  std::int64_t cost = 0;
  for (; started_ < std::ssize(cases_); ++started_) {
    const std::int64_t more = cost_of(cases_[started_]);
    const bool full = cost + more > window_cost ||
                      (in_background_ && started_ - begin == background_window_cases);
    if (started_ > begin ? full : !windows_.empty() && cost_ + more > most_cost_ahead) break;
    cost += more;
  }
  if (started_ == begin) return false;
  cost_ += cost;
  windows_.push_back({started_, cost, pool_->start(started_ - begin, cost, [this, begin](auto i) {
                        prepare_(begin + i);
                      })});
  return true;
}

void Lookahead::await(std::int64_t index) {
  if (!has_helpers(pool_) || cases_.size() == 1) return prepare_(index);
  if (index < ready_) return;
  while (open_window() && in_background_) {
  }
  Window& window = windows_.front();
  window.loop.finish();
  ready_ = window.end;
  cost_ -= window.cost;
  windows_.pop_front();
}

}  // namespace opcert::detail
