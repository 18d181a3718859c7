// Gathering and scattering along one dim, for ops that come down to those.
#pragma once

#include <opcert/kernels/core/call.h>
#include <opcert/kernels/runtime.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {

// Throws Refused unless it is i32 or i64.
View index_of(const Call& call, int input);

View scratch_tensor(const Call& call, DType dtype, const Dims& shape);
void copy_view(const Call& call, const View& target, const View& source);

void gather_along(const Call& call, int axis, const View& index, const View& out, const View& x);

// The checked arguments of a scatter, each with at least one dim.
struct Scatter {
  static Scatter of(const Call& call);

  void write(const Call& call) const;
  void add(const Call& call, const opcert_value& alpha = {}) const;

  View x;
  View index;
  int axis = 0;
  View source;
  View out;
};

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
