#include <opcert/harness/run/grouping.h>

#include <algorithm>
#include <tuple>

namespace opcert::running {
namespace {

// In units of about an operand's description, which makes it some tens of megabytes.
constexpr std::int64_t most_weight = 50'000;

std::int64_t weight(const Evidence& evidence) { return 10 + evidence.failure.test.operand_count(); }

void join(Finding& finding, const Evidence& evidence) {
  const workers::Failure& failure = evidence.failure;
  if (finding.count++ == 0 || failure.index < finding.first_index) {
    finding.first_index = failure.index;
    finding.first_case = failure.test.name;
  }
  finding.scope.widen_to(failure.traits);
  finding.case_kinds.insert(failure.outcome.kind);
}

// The failure as it came, taken to stand for all others of its op and kind.
Finding unshrunk(const Evidence& evidence, std::string why) {
  const workers::Failure& failure = evidence.failure;
  return {.smallest = failure.test,
          .outcome = failure.outcome,
          .diagnosis = {.text = std::move(why)},
          .scope = {.dtypes = {failure.traits.dtype}},
          .operand_names = failure.operand_names,
          .backend_output = evidence.output};
}

// How much of a scope has to go for it to cover a case.
std::int64_t distance(const Scope& scope, const Traits& traits) {
  Scope widened = scope;
  widened.widen_to(traits);
  return std::ssize(scope.conditions) - std::ssize(widened.conditions) +
         (widened.dtypes == scope.dtypes ? 0 : 1);
}

void merge(Finding& into, Finding other) {
  if (other.first_index < into.first_index) std::swap(into, other);
  into.count += other.count;
  into.case_kinds.merge(other.case_kinds);
  into.scope.dtypes = into.scope.dtypes | other.scope.dtypes;
  std::erase_if(into.scope.conditions, [&](const std::string& condition) {
    return std::ranges::count(other.scope.conditions, condition) == 0;
  });
}

}  // namespace

bool Grouping::place(Bucket& bucket, const Evidence& evidence) {
  const Traits& traits = evidence.failure.traits;
  auto home = std::ranges::find_if(bucket.triaged, [&](const Finding& finding) {
    return finding.diagnosis.scope.covers(traits);
  });
  if (home == bucket.triaged.end()) {
    if (bucket.triaged.size() < most_triages) return false;
    home = std::ranges::min_element(bucket.triaged, {}, [&](const Finding& finding) {
      return distance(finding.diagnosis.scope, traits);
    });
  }
  join(*home, evidence);
  return true;
}

void Grouping::add(Evidence evidence) {
  Bucket& bucket = buckets_[{evidence.op, evidence.failure.outcome.kind}];
  if (place(bucket, evidence)) return;
  weight_ += weight(evidence);
  const std::int64_t index = evidence.failure.index;
  bucket.waiting.emplace(index, std::move(evidence));
}

std::optional<Evidence> Grouping::take(const std::function<bool(const Evidence&)>& ready) {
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

void Grouping::conclude(const Evidence& evidence, std::optional<Finding> finding) {
  const Kind kind = evidence.failure.outcome.kind;
  Bucket& bucket = buckets_.at({evidence.op, kind});
  bucket.busy = false;
  if (finding) {
    finding->scope = finding->diagnosis.scope;
    if (!finding->reproduced && finding->backend_output.empty()) {
      finding->backend_output = evidence.output;
    }
  } else {
    finding = unshrunk(evidence, kind == Kind::reference_mismatch
                                     ? "the reference does not admit the expected result"
                                     : "no smaller case could be confirmed");
  }
  join(bucket.triaged.emplace_back(std::move(*finding)), evidence);
  std::erase_if(bucket.waiting, [&](const auto& entry) {
    if (entry.first != evidence.failure.index && !place(bucket, entry.second)) return false;
    weight_ -= weight(entry.second);
    return true;
  });
}

int Grouping::open() const {
  return static_cast<int>(std::ranges::count_if(
      buckets_, [](const auto& entry) { return !entry.second.waiting.empty(); }));
}

bool Grouping::is_full() const { return weight_ > most_weight; }

std::vector<Finding> Grouping::findings() && {
  std::vector<Finding> all;
  for (auto& [key, bucket] : buckets_) {
    if (!bucket.waiting.empty()) {
      Finding& rest = bucket.triaged.emplace_back(
          unshrunk(bucket.waiting.begin()->second, "not diagnosed: the run ended first"));
      for (const auto& [index, evidence] : bucket.waiting) join(rest, evidence);
    }
    for (Finding& finding : bucket.triaged) {
      const auto same = std::ranges::find_if(all, [&](const Finding& other) {
        return other.smallest.op == finding.smallest.op &&
               other.outcome.kind == finding.outcome.kind &&
               other.diagnosis.text == finding.diagnosis.text;
      });
      if (same == all.end()) {
        all.push_back(std::move(finding));
      } else {
        merge(*same, std::move(finding));
      }
    }
  }
  std::ranges::sort(all, {}, [](const Finding& finding) {
    return std::tie(finding.outcome.kind, finding.smallest.op, finding.first_index);
  });
  return all;
}

}  // namespace opcert::running
