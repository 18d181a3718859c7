// Draws data of each flavour.
#pragma once

#include <opcert/specs/generate/sketch.h>
#include <opcert/specs/op_spec.h>
#include <opcert/specs/random.h>

namespace opcert {

// Whether an op and a domain get this flavour at all; and whether a dtype can show it.
bool admits(const OpSpec& op, const Domain& domain, Flavour flavour);
bool suits(DType dtype, Flavour flavour);

// The input that data is drawn for.
struct DataTarget {
  const Param& param;
  DType dtype;
  const Dims& shape;
  int axis = 0;  // the dim that rows run along
  double tie_unit = 1;
};

// Takes a flavour that suits the dtype, and a tensor with elements unless the flavour is friendly.
DataSpec draw_data(Flavour flavour, Position position, const DataTarget& target, Random& random);

}  // namespace opcert
