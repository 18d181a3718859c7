// What a session does for an op that lists its own cases.
#include <opcert/harness/workers/session.h>
#include <opcert/specs/fingerprint.h>
#include <opcert/specs/random.h>
#include <opcert/specs/strfmt.h>

#include <set>

namespace opcert::workers {
namespace {

std::int64_t place_among(std::span<const Case> cases, const std::string& address) {
  for (std::int64_t index = 0; index < std::ssize(cases); ++index) {
    const Case& test = cases[index];
    if (address == test.name || address == address_at(test.op, index)) return index;
  }
  throw Error(strfmt("there is no case {} for this backend, profile and seed", address));
}

}  // namespace

Prepared Session::prepare_listed(const Prepare& request) const {
  const ListedOp& listed = listed_.at(spec(request.op).name);
  if (request.examples) return {.cases = listed.examples()};
  CaseList list = listed.list(domain(request.op), setup_.profile, setup_.seed);
  const std::int64_t size = std::ssize(list.cases);
  Prepared prepared{.first_large = size,
                    .single_features = list.needed,
                    .first_probe = size,
                    .cases = std::move(list.cases),
                    .defers = listed.has_plan};
  PlanSummary& summary = prepared.plan_summary;
  for (std::int64_t index = 0; index < size; ++index) {
    const Case& test = prepared.cases[index];
    summary.digest = derive_seed(summary.digest, fingerprint(test));
    summary.cases.push_back({.dtype = main_dtype(test)});
    // A first operand that is a mask or an index has its dtype in every run.
    const DTypeSet left_out = spec(request.op).dtypes - setup_.dtypes;
    if (request.addresses.empty() && !left_out.contains(main_dtype(test))) {
      prepared.indices.push_back(index);
    }
  }
  std::set<std::int64_t> chosen;
  for (const std::string& address : request.addresses) {
    chosen.insert(place_among(prepared.cases, spec(request.op).name + '/' + address));
  }
  prepared.indices.insert(prepared.indices.end(), chosen.begin(), chosen.end());
  return prepared;
}

std::vector<std::optional<Case>> Session::review(int op, std::span<Case> cases,
                                                 std::span<const std::int64_t> positions,
                                                 std::span<Outcome> outcomes) {
  // A case from a file is taken as it is, and may be too small to say much.
  if (setup_.source == Source::replay) return {};
  const ListedOp& listed = listed_.at(spec(op).name);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    if (!outcomes[i].failed()) continue;
    listed.confirm(cases[i], outcomes[i], [&](const Case& test) {
      return std::move(execute({&test, 1}, {positions[i]}, solo_).front());
    });
  }
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const std::string shortfall = outcomes[i].passed() ? listed.shortfall(cases[i]) : "";
    if (shortfall.empty()) continue;
    outcomes[i] = {.status = Status::not_run, .message = "too little can be judged: " + shortfall};
  }
  if (!listed.stand_ins) return {};
  return listed.stand_ins(cases, outcomes);
}

}  // namespace opcert::workers
