// A unary op's rule on runs of f32 values, for judging billions of results. It is the same rule
// that makes an Expected, but asks only what needs no array: so it clears nearly all right results,
// never a wrong one, and leaves the rest to the reference.
#pragma once

#include <opcert/reference/reference.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace opcert::pointwise {

class Screen {
 public:
  // Nothing unless the reference is a pointwise rule, and the call has one input of at most 32 bits
  // and a result of that floating dtype or bool.
  static std::optional<Screen> of(const Reference& reference, const Call& call);

  // Gives each input's result before any rounding, and the indices of the results that it cannot
  // clear; those mean nothing unless the call's input is f32. A bool is given as its byte. A NaN
  // with the bits of `poison` is never cleared.
  std::function<void(std::span<const float> inputs, std::span<const float> got,
                     std::uint32_t poison, std::span<double> exact, std::vector<int>& doubtful)>
      run;
};

}  // namespace opcert::pointwise
