// Gives a bare call, as a variant leaves it, its outs, layouts, data and placement.
#pragma once

#include <opcert/specs/generate/case_space.h>

namespace opcert {

// What is known of the call beside its Case.
struct CallContext {
  const OpSpec& op;
  const Domain& domain;
  const Draw::Choices& choices;
  const std::vector<int>& inputs_with_data;  // the variant gave these their data
  const std::optional<Dims>& out_shape;
  Invalidity invalidity;
  bool flush;
  bool same_data;
};

// Applies the levels in drawn.features, and corrects those that could not take effect. False if the
// call cannot be completed.
bool complete_case(const CallContext& context, std::uint64_t seed, Drawn& drawn);

}  // namespace opcert
