// An op that is not in the catalogue, and has a reference in Python.
#pragma once

#include <opcert/harness/judge/catalogue.h>
#include <opcert/harness/python/api.h>
#include <opcert/harness/python/fused_calls.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace opcert::python {

// What the inputs of the cases that an op will judge hold.
enum class Data : std::uint8_t {
  any,
  random,  // so that typical errors hold too
};

class FusedOp {
 public:
  // `fused` must outlive this, and the ops that it gives.
  FusedOp(std::string name, const opcert_py_fused& fused);

  Op op(Data data) const;

  // The example in each dtype; or calls on random data, of which each `attempt` draws other values.
  // False past the last. `test` stays empty for one that cannot be made.
  bool sample(Data data, int index, int attempt, std::optional<Case>& test) const;

  const FusedCalls* calls() const;  // null if it has no plan

  // Those of the plan that the budget has room for.
  PlannedCases planned(const Domain& domain, Profile profile, std::uint64_t seed) const;

 private:
  class Answers;

  std::string name_;
  const opcert_py_fused& fused_;
  std::shared_ptr<Answers> answers_;
};

Dims shape_of(const opcert_py_array& array);
// Null admits anything.
Expected expected_from(const opcert_py_expected* given, DType dtype, std::int64_t count);

}  // namespace opcert::python
