// Gathering and scattering along one dim, for ops that come down to those.
#pragma once

#include <opcert/kernels/indexing/lookup.h>
#include <opcert/kernels/movement/copy.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {

// Throws Refused unless it is i32 or i64.
View index_of(const Call& call, int input);

// Fills the plain tensor from the indexed one.
void gather_by(const Call& call, const Lookup& lookup);

// The checked arguments of a scatter, each with at least one dim.
struct Scatter {
  static Scatter of(const Call& call);

  // Pairs the source with `target`, which has the shape of the input.
  Lookup into(const View& target) const {
    return Lookup::along(axis, index, source, target, wraps);
  }

  void write(const Call& call) const;
  void add(const Call& call, const opcert_value& alpha = {}) const;

  View x;
  View index;
  int axis = 0;
  View source;
  View out;
  bool wraps = false;
};

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
