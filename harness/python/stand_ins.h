// A kernel may refuse a call that is unlike its example. What the call was there to try, such as a
// layout or a long row, is then tried in a call that stands in for it and is one step less unlike.
#pragma once

#include <opcert/harness/python/fused_calls.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace opcert::python {

class StandIns {
 public:
  // `calls` must outlive this.
  explicit StandIns(const FusedCalls& calls);

  // Learns from each call which differences the kernel takes.
  void note(const Case& test, bool is_refused);

  // For a call that was noted as refused. Nothing if no difference is to blame; nor for the first
  // call that one is blamed for, so that the report gives the kernel's reason.
  std::optional<Case> nearer(const Case& refused);

 private:
  // One way in which a call can differ from the example.
  struct Difference {
    enum class Of : std::uint8_t { rank, empty_batch, twins, multiple, extent, attr, input };
    Of of;
    int at = 0;  // the group of twins, the dim, the attribute or the input
    std::int64_t refused = 0;
    std::int64_t taken = 0;
    bool is_reported = false;
  };

  // Whether the call has it. If so, `binding` loses it, where that can say it.
  bool undo_in(Binding& binding, const Difference& difference, const Case& test) const;
  std::optional<Case> without(const Difference& difference, Case test) const;
  std::vector<Difference*> differences_of(const Case& test);

  const FusedCalls& calls_;
  std::vector<Difference> differences_;
  std::map<std::string, int> steps_;  // by the name of a call that is still refused
};

}  // namespace opcert::python
