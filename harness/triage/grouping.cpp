#include <opcert/harness/triage/grouping.h>

#include <algorithm>
#include <iterator>
#include <tuple>

namespace opcert::detail {
namespace {

// In units of about an operand's description, which makes it some tens of megabytes.
constexpr std::int64_t most_weight = 50'000;

std::int64_t weight(const ObservedFailure& observed) {
  return 10 + observed.failure.test.operand_count();
}

// The failure as it came, taken to stand for all others of its op and kind.
Finding unshrunk(const ObservedFailure& observed, std::string why) {
  const Failure& failure = observed.failure;
  return {.smallest = failure.test,
          .outcome = failure.outcome,
          .diagnosis = {.text = std::move(why), .finished = false},
          .scope = {.dtypes = {failure.traits.dtype}},
          .operand_names = failure.operand_names,
          .backend_output = observed.output};
}

// How much of a scope has to go for it to cover a case.
std::int64_t distance(const Scope& scope, const Traits& traits) {
  Scope widened = scope;
  widened.widen_to(traits);
  return std::ssize(scope.conditions) - std::ssize(widened.conditions) +
         (widened.dtypes == scope.dtypes ? 0 : 1);
}

// One fault tends to show in several ways. The smaller groups go first, each to the largest that
// explains it.
void consolidate(std::vector<Group>& groups) {
  const auto by_size = [](const Group& group) {
    return std::pair(group.finding().count, -group.finding().first_index);
  };
  std::ranges::stable_sort(groups, {}, by_size);
  for (auto group = groups.begin(); group != groups.end();) {
    const auto home = std::find_if(groups.rbegin(), groups.rend(), [&](const Group& other) {
      return &other != &*group && other.explains(*group);
    });
    if (home == groups.rend()) {
      ++group;
    } else {
      home->absorb(*group);
      group = groups.erase(group);
    }
  }
}

}  // namespace

bool Grouping::place(Bucket& bucket, const ObservedFailure& observed) {
  const auto how_far = [&](const Group& group) {
    return distance(group.finding().diagnosis.scope, observed.failure.traits);
  };
  const auto home = std::ranges::min_element(bucket.triaged, {}, how_far);
  if (bucket.triaged.empty() || (bucket.triaged.size() < most_triages && how_far(*home) > 0)) {
    return false;
  }
  home->add(observed.failure);
  return true;
}

void Grouping::add(ObservedFailure observed) {
  Bucket& bucket = buckets_[{observed.op, observed.failure.outcome.kind}];
  if (place(bucket, observed)) return;
  weight_ += weight(observed);
  const std::int64_t index = observed.failure.index;
  bucket.waiting.emplace(index, std::move(observed));
}

std::optional<ObservedFailure> Grouping::take(
    const std::function<bool(const ObservedFailure&)>& ready) {
  // Where time is short, every op and kind should have one diagnosis before any has two.
  Bucket* best = nullptr;
  for (auto& [key, bucket] : buckets_) {
    if (bucket.busy || bucket.waiting.empty() || !ready(bucket.waiting.begin()->second)) continue;
    if (best == nullptr || bucket.triaged.size() < best->triaged.size()) best = &bucket;
  }
  if (best == nullptr) return std::nullopt;
  best->busy = true;
  return best->waiting.begin()->second;
}

void Grouping::conclude(const ObservedFailure& observed, std::optional<Finding> finding) {
  const Kind kind = observed.failure.outcome.kind;
  Bucket& bucket = buckets_.at({observed.op, kind});
  bucket.busy = false;
  if (finding) {
    finding->scope = finding->diagnosis.scope;
    if (!finding->reproduced && finding->backend_output.empty()) {
      finding->backend_output = observed.output;
    }
  } else {
    finding = unshrunk(observed, kind == Kind::reference_mismatch
                                     ? "the reference does not admit the expected result"
                                     : "no smaller case could be confirmed");
  }
  bucket.triaged.emplace_back(std::move(*finding)).add(observed.failure);
  std::erase_if(bucket.waiting, [&](const auto& entry) {
    if (entry.first != observed.failure.index && !place(bucket, entry.second)) return false;
    weight_ -= weight(entry.second);
    return true;
  });
}

int Grouping::open() const {
  return static_cast<int>(std::ranges::count_if(
      buckets_, [](const auto& entry) { return !entry.second.waiting.empty(); }));
}

bool Grouping::is_full() const { return weight_ > most_weight; }

std::vector<Group> Grouping::groups_of(const Bucket& bucket) {
  std::vector<Group> groups = bucket.triaged;
  if (bucket.waiting.empty()) return groups;
  Group& rest = groups.emplace_back(
      unshrunk(bucket.waiting.begin()->second, "not diagnosed: the run ended first"));
  for (const auto& [index, observed] : bucket.waiting) rest.add(observed.failure);
  return groups;
}

std::vector<Finding> Grouping::triages() const {
  std::vector<Finding> all;
  for (const auto& entry : buckets_) {
    for (const Group& group : groups_of(entry.second)) all.push_back(group.finding());
  }
  return all;
}

std::vector<Finding> Grouping::findings() && {
  std::map<int, std::vector<Group>> by_op;
  for (const auto& [key, bucket] : buckets_) {
    std::ranges::move(groups_of(bucket), std::back_inserter(by_op[key.first]));
  }
  std::vector<Finding> all;
  for (auto& [op, groups] : by_op) {
    consolidate(groups);
    for (const Group& group : groups) all.push_back(group.finished());
  }
  std::ranges::sort(all, {}, [](const Finding& finding) {
    return std::tie(finding.outcome.kind, finding.smallest.op, finding.first_index);
  });
  return all;
}

}  // namespace opcert::detail
