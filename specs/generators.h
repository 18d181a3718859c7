// RapidCheck generators of layouts, data and whole cases. Link opcert::generators.
//
// They draw as the fuzzer does and shrink as findings do. RapidCheck's own shrinking would not
// serve, since shrinking one draw redraws all later ones.
#pragma once

#include <opcert/specs/op_spec.h>

#include <rapidcheck/Gen.h>

#include <iosfwd>

namespace opcert {

namespace gen {

enum class Tensors : std::uint8_t { any, zero_dim, empty, non_contiguous };

// Calls of the op inside the domain, a few of them invalid. `op` must outlive the generator.
rc::Gen<Case> cases(const OpSpec& op, const Domain& domain = {});

// A tensor with its layout and data; and its layout alone.
rc::Gen<InputSpec> tensors(Tensors which = Tensors::any, DTypeSet dtypes = all_dtypes);
rc::Gen<Layout> layouts(Tensors which = Tensors::any);

// A layout of that shape which does not overlap itself, and so can hold any values.
rc::Gen<Layout> layouts_of(const Dims& shape);

rc::Gen<DataSpec> data(DType dtype, const Dims& shape);

}  // namespace gen

// How RapidCheck prints a counterexample: a case as a case file, ready for `opcert replay`.
void showValue(const Case& test, std::ostream& stream);
void showValue(const InputSpec& tensor, std::ostream& stream);
void showValue(const Layout& layout, std::ostream& stream);
void showValue(const DataSpec& data, std::ostream& stream);

}  // namespace opcert
