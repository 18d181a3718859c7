// Draws data of each data class.
#pragma once

#include <opcert/specs/generate/case_request.h>
#include <opcert/specs/op_spec.h>
#include <opcert/specs/random.h>

namespace opcert {

// Whether an op and a domain get this data class at all; and whether a dtype can show it.
bool admits(const OpSpec& op, const Domain& domain, DataClass data_class);
bool suits(DType dtype, DataClass data_class);

// The input that data is drawn for.
struct DataTarget {
  const Param& param;
  DType dtype;
  const Dims& shape;
  int axis = 0;  // the dim that rows run along
  double tie_unit = 1;
};

// Takes a data class that suits the dtype, and a tensor with elements unless the data class is
// friendly.
DataSpec draw_data(DataClass data_class, Position position, const DataTarget& target,
                   Random& random);

}  // namespace opcert
