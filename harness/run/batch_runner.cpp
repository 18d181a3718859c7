#include <opcert/harness/run/batch_runner.h>

#include <opcert/harness/support/clock.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <numeric>

namespace opcert::detail {
namespace {

using workers::Batch;
using workers::Death;
using Cause = Death::Cause;

Batch part(const Batch& batch, std::int64_t begin, std::int64_t end) {
  Batch some{batch.op, {batch.indices.begin() + begin, batch.indices.begin() + end}};
  if (!batch.cases.empty()) some.cases = {batch.cases.begin() + begin, batch.cases.begin() + end};
  some.failed_before = batch.failed_before;
  return some;
}

// The positions [begin, end) of the cases that a death may be due to. The page that names them is
// in reach of a stray write, so it is not taken on trust.
std::pair<std::int64_t, std::int64_t> suspects_of(const Death& death, std::int64_t size) {
  if (!death.in_backend || death.first < 0 || death.count < 1 || death.count > size - death.first) {
    return {0, size};
  }
  return {death.first, death.first + death.count};
}

// Damage may show long after it was done, and memory may have been taken little by little.
bool could_be_inherited(const Death& death) {
  return !death.in_backend || death.cause == Cause::memory;
}

bool wrote_astray(const BatchResult& settled) {
  return std::ranges::any_of(settled.failures, [](const ObservedFailure& observed) {
    return observed.failure.outcome.kind == Kind::stray_write;
  });
}

}  // namespace

void BatchRunner::run(const Batch& batch, const Sink& take) {
  std::vector<Batch> left{batch};  // the next is last
  const Sink sink = [&](BatchResult settled) {
    if (!settled.stand_ins.indices.empty()) left.push_back(std::move(settled.stand_ins));
    return take(std::move(settled));
  };
  while (!left.empty()) {
    const Batch next = std::move(left.back());
    left.pop_back();
    auto result = attempt(next);
    if (auto* settled = std::get_if<BatchResult>(&result)) {
      if (!sink(std::move(*settled))) return;
      continue;
    }
    const FailedAttempt& failed = std::get<FailedAttempt>(result);
    const auto [begin, end] = suspects_of(failed.death, failed.size);
    const bool certain =
        end - begin == 1 && (!could_be_inherited(failed.death) || (failed.fresh && begin == 0));
    const Batch suspects = part(next, begin, end);
    if (!worker_.can_restart()) {
      sink(blame(suspects, failed, end - 1));
      return;
    }
    if (!(certain ? sink(blame(suspects, failed, begin)) : single_out(suspects, failed, sink)))
      return;
    if (end < failed.size) left.push_back(part(next, end, failed.size));
    if (begin > 0) left.push_back(part(next, 0, begin));
  }
}

BatchResult BatchRunner::run(int op, std::vector<Case> cases) {
  Batch batch{op, std::vector<std::int64_t>(cases.size()), std::move(cases)};
  std::iota(batch.indices.begin(), batch.indices.end(), 0);
  BatchResult all;
  run(batch, [&](BatchResult some) {
    all.tally.add(some.tally);
    std::ranges::move(some.failures, std::back_inserter(all.failures));
    return true;
  });
  return all;
}

std::variant<BatchResult, BatchRunner::FailedAttempt> BatchRunner::attempt(const Batch& batch) {
  const auto began = Clock::now();
  const bool fresh = worker_.is_fresh();
  if (fresh) history_.clear();
  history_.add(batch.op, batch.indices);
  const std::int64_t size = std::ssize(batch.indices);

  auto answer = worker_.ask(batch, timeout_);
  if (auto* death = std::get_if<Death>(&answer)) {
    return FailedAttempt{std::move(*death), fresh, std::make_shared<CallHistory>(history_), size,
                         worker_.output(),  began};
  }
  auto& reply = std::get<workers::Reply>(answer);
  if (const auto* refusal = std::get_if<workers::Refusal>(&reply)) throw Error(refusal->message);

  auto& results = std::get<workers::Results>(reply);
  BatchResult settled{.tally = std::move(results.tally),
                      .files = std::move(results.files),
                      .stand_ins = std::move(results.stand_ins)};
  for (std::int64_t i = 0; i < size; ++i) {
    if (std::ranges::count(settled.stand_ins.indices, batch.indices[i]) > 0) continue;
    ++settled.cases;
    settled.indices.push_back(batch.indices[i]);
    settled.marks += results.marks.at(i);
  }
  const auto history =
      results.failures.empty() ? nullptr : std::make_shared<const CallHistory>(history_);
  for (Failure& failure : results.failures) {
    const auto from_end =
        batch.indices.end() - std::ranges::lower_bound(batch.indices, failure.index);
    // What a whole batch printed says nothing of one case.
    settled.failures.push_back(
        {std::move(failure), batch.op, history, from_end, size == 1 ? worker_.output() : ""});
  }
  return settled;
}

// One at a time, finding the culprit costs one more process, where bisecting would cost several.
bool BatchRunner::single_out(const Batch& suspects, const FailedAttempt& failed, const Sink& sink) {
  const std::int64_t size = std::ssize(suspects.indices);
  worker_.start();
  const auto began = Clock::now();
  // A process that only grew over many cases is at no fault that a case could show.
  bool explained = failed.death.cause == Cause::memory;
  for (std::int64_t i = 0; i < size; ++i) {
    const Batch one = part(suspects, i, i + 1);
    auto result = attempt(one);
    if (const auto* again = std::get_if<FailedAttempt>(&result);
        again != nullptr && !again->fresh && could_be_inherited(again->death)) {
      result = attempt(one);
    }
    if (auto* again = std::get_if<FailedAttempt>(&result)) {
      if (!explained) again->began = failed.began;
      explained = true;
      if (!sink(blame(one, *again, 0))) return false;
      continue;
    }

    BatchResult& settled = std::get<BatchResult>(result);
    // Many cases may together take longer than one is allowed to.
    const bool slow = failed.death.cause == Cause::time && seconds_since(began) > timeout_ / 2;
    explained = explained || slow || wrote_astray(settled);
    if (i == size - 1 && !explained) {
      // It did happen. The last suspect stands for it, since all the others are in its history.
      FailedAttempt once = failed;
      once.death.outcome.message +=
          size == 1
              ? "; not when the case ran again"
              : strfmt("; one of {} cases did it, but none when they ran again one by one", size);
      BatchResult blamed = blame(one, once, suspects_of(failed.death, failed.size).second - 1);
      if (!blamed.failures.empty() || settled.failures.empty()) settled = std::move(blamed);
    }
    if (!sink(std::move(settled))) return false;
  }
  return true;
}

BatchResult BatchRunner::blame(const Batch& culprit, const FailedAttempt& failed,
                               std::int64_t position) {
  const Death& death = failed.death;
  Outcome outcome = death.outcome;
  if (!death.in_backend && death.cause == Cause::killed) {
    outcome = {.status = Status::not_run,
               .message = "the system killed the worker outside the backend"};
  } else if (!death.in_backend && !death.backend_ran) {
    throw Error(strfmt("opcert itself failed on case {} of {}, before the backend ran: {}\n{}",
                       culprit.indices.front(), worker_.start().summary.ops.at(culprit.op).name,
                       outcome.message, failed.output));
  } else if (!death.in_backend) {
    outcome.message = "after the backend had returned, " + outcome.message;
  }

  auto results =
      std::get<workers::Results>(worker_.require(workers::Describe{culprit, std::move(outcome)}));
  BatchResult settled{.cases = 1,
                      .tally = std::move(results.tally),
                      .fatal = true,
                      .seconds_lost = seconds_since(failed.began),
                      .indices = {culprit.indices.back()},
                      .marks = {results.marks.back()}};
  for (Failure& failure : results.failures) {
    settled.failures.push_back(
        {std::move(failure), culprit.op, failed.history, failed.size - position, failed.output});
  }
  return settled;
}

}  // namespace opcert::detail
