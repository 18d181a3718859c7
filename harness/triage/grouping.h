// Sorts failures into findings, with as few triages as it can and in memory that stays bounded.
#pragma once

#include <opcert/harness/triage/group.h>

#include <functional>
#include <map>
#include <optional>
#include <vector>

namespace opcert::detail {

// For each op and kind, the earliest failure that no diagnosis covers is triaged next. Failures may
// be added in any order: the findings are those of adding them in the order of their indices.
class Grouping {
 public:
  static constexpr std::size_t most_triages = 8;  // per op and kind

  void add(ObservedFailure observed);

  // The next failure to triage, of those that `ready` takes. It must not take one while an earlier
  // case of the op is still to be settled. Until `conclude`, its op and kind offer no other.
  std::optional<ObservedFailure> take(const std::function<bool(const ObservedFailure&)>& ready);
  // With what triage made of it, or with nothing if that could not be done.
  void conclude(const ObservedFailure& observed, std::optional<Finding> finding);

  // The ops and kinds that have failures still to be explained.
  int open() const;
  // So many failures wait that no more cases should run until some are explained.
  bool is_full() const;

  // What each triage gave, with the failures that were put with it. Those that still wait make one
  // more per op and kind.
  std::vector<Finding> triages() const;
  // Worst first. Failures that still wait make one finding per op and kind, unshrunk.
  std::vector<Finding> findings() &&;

 private:
  struct Bucket {
    std::map<std::int64_t, ObservedFailure> waiting;  // by index
    std::vector<Group> triaged;
    bool busy = false;
  };

  static bool place(Bucket& bucket, const ObservedFailure& observed);
  static std::vector<Group> groups_of(const Bucket& bucket);

  std::map<std::pair<int, Kind>, Bucket> buckets_;
  std::int64_t weight_ = 0;  // of all that wait
};

}  // namespace opcert::detail
