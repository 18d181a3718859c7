// The signature of an op that comes from Python, whether declared or worked out from an example,
// and plain calls of it. opcert/_fused/signature.py writes it.
#pragma once

#include <opcert/specs/random.h>
#include <opcert/specs/signature/binding.h>

#include <optional>
#include <string>
#include <vector>

namespace opcert::python {

struct Declaration {
  // Throws Error if the parts do not fit together.
  Declaration(std::string name, DTypeSet dtypes, std::string_view json);

  const Signature& signature() const { return *spec.signature; }

  // The extents nearest to `wished` that the signature and the domain admit.
  std::optional<Binding> binding_near(const Binding& wished, const Domain& domain, DType dtype,
                                      Random& random) const;

  // Dense, with valid integers and any attributes. Other inputs have no values yet. A call that is
  // `one_of_many` may have a broadcast which the kernel need not take.
  std::optional<Case> call_at(const Binding& binding, DType dtype, Random& random,
                              bool one_of_many = false) const;

  // Gives each index for "none" the value of the attribute that says it.
  void set_extras(Case& test) const;

  struct Input {
    bool is_drawn_in_python = false;  // a plan cannot choose its values
    int gradient_of = -1;             // the result, if it is an incoming gradient
    std::string extra_of;             // the attribute that says its index for "none", if one does
  };

  OpSpec spec;  // its rule knows the signature alone, and not the reference
  std::vector<Input> inputs;
  std::vector<std::vector<std::string>> twins;  // dims that a kernel may need equal
  std::vector<std::string> usual_dims;          // for which it may take only the example's extent
  bool may_refuse_broadcasts = false;
  std::vector<std::string> usual_attrs;  // those that mostly keep their first choice
};

// The JSON of opcert_py_dims and opcert_py_draw. These throw Error where those give one.
std::string describe_dims(std::string_view json);
std::string describe_call(const Declaration& declaration, const Domain& domain, std::uint64_t seed,
                          bool has_other_extents);

}  // namespace opcert::python
