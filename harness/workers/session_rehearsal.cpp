// What a session does in the process that compiles ahead of the workers.
#include <opcert/harness/support/clock.h>
#include <opcert/harness/workers/session.h>
#include <opcert/specs/error.h>

namespace opcert::workers {
namespace {

constexpr double idle_seconds = 0.02;
// The parent hears of ready cases, and can send other ones, at least this often.
constexpr double longest_turn = 0.1;

}  // namespace

void Session::rehearse(std::int64_t ticket, Rehearsed& reply) {
  const Awaited& awaited = awaited_.at(ticket);
  const auto [op, index] = awaited.place;
  const std::optional<Case> test = awaited.listed ? awaited.listed : case_at(op, index);
  rehearsal_->begin(op, ticket, awaited.keeps_place);
  // A known failure that is not to be run may take the machine down.
  if (test && skipped_by(op, *test) == nullptr) {
    positions_ = {0};
    elements_before_ = {0, element_count(*test)};
    page_.most_elements = std::max(page_.most_elements.load(), elements_before_.back());
    page_.rehearsed_op = op + 1;
    executor_.rehearse(*test);
    page_.rehearsed_op = 0;
    publish({});
  }
  if (rehearsal_->end()) return;
  reply.ready.push_back(awaited.place);
  awaited_.erase(ticket);
}

Rehearsed Session::rehearse(Rehearse request) {
  if (!rehearsal_) throw Error("this backend cannot compile ahead");
  const auto collect = [&](double seconds) {
    for (const std::int64_t ticket : rehearsal_->await_variants(request.processes, seconds)) {
      woken_.emplace(awaited_.at(ticket).place.op, ticket);
    }
  };
  Rehearsed reply;
  Batch& batch = request.batch;
  has_run_a_case_ = true;
  for (std::size_t i = 0; i < batch.indices.size(); ++i) {
    Awaited& awaited =
        awaited_[next_ticket_] = {{batch.op, batch.indices[i]}, batch.indices[i] < request.ordered};
    if (!batch.cases.empty()) awaited.listed = std::move(batch.cases.at(i));
    rehearse(next_ticket_++, reply);
    collect(0);
  }
  if (batch.indices.empty()) collect(woken_.empty() ? idle_seconds : 0);
  const Clock::time_point began = Clock::now();
  // Op by op and in turns, since a library may take long to change to another op.
  while (!woken_.empty() && seconds_since(began) < longest_turn) {
    auto next = woken_.lower_bound({last_woken_op_, 0});
    if (next == woken_.end()) next = woken_.begin();
    last_woken_op_ = next->first;
    rehearse(woken_.extract(next).value().second, reply);
    collect(0);
  }
  return reply;
}

}  // namespace opcert::workers
