// The extents of one dim at which a fault shows: past a threshold, in a window, at or off the
// multiples of a number, at or off the powers of two.
#pragma once

#include <opcert/harness/triage/diagnoser.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace opcert {

struct ExtentRule {
  enum class Form : std::uint8_t {
    any,
    no_multiple,  // of `modulus`
    remainder,    // it leaves `remainder` when divided by `modulus`
    power,
    no_power,  // of two, from `modulus` on
  };
  Form form = Form::any;
  std::int64_t modulus = 1;
  std::int64_t remainder = 0;
  std::int64_t above = 0;  // 0 for no such bound
  std::int64_t below = 0;

  bool has_form(std::int64_t extent) const;
  bool says_nothing() const { return form == Form::any && above == 0 && below == 0; }
  // For a measure that is so many times the extent.
  ExtentRule scaled(std::int64_t factor) const;
  std::vector<std::string> conditions(const std::string& measure) const;
  std::string form_words() const;  // "no multiple of 16"
};

// The extents that may be asked about: those up to `most` that are whole steps from a failing one.
struct ExtentRange {
  std::int64_t failing = 1;
  std::int64_t step = 1;
  std::int64_t most = 1;
};

// The simplest rule that the answers bear out. It asks about a few extents, and then about those
// that could refute the best rule so far. No bound or form is named without an extent that passes
// for lack of it. `answers` gets what was asked, and may hold some answers already.
ExtentRule find_rule(const ExtentRange& range, const std::function<Effect(std::int64_t)>& effect_at,
                     std::map<std::int64_t, Effect>& answers);

}  // namespace opcert
