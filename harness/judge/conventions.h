// Judges whether a whole result keeps to one way wherever the reference leaves a choice of ways.
#pragma once

#include <opcert/reference/expected.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace opcert {

class Conventions {
 public:
  struct Breach {
    std::string subject;
    std::int64_t index;    // of the first element that fits no way which those before it fit
    std::int64_t earlier;  // of the last that narrowed the choice
    Array kept;            // one element: what the way taken so far gives at `index`
  };

  // A range of the result that starts at element `begin`.
  void add(const Array& got, const Expected& expected, std::int64_t begin);

  const std::optional<Breach>& breach() const { return breach_; }

 private:
  struct Choice {
    std::uint32_t ways = ~0U;  // a bit for each that is still open
    std::int64_t narrowed_at = 0;
  };

  std::map<std::string, Choice> choices_;
  std::optional<Breach> breach_;
};

}  // namespace opcert
