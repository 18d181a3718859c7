// Draws the calls of an op that comes from Python. The signature says what they may be, but only
// the reference knows its results, its work and all that it refuses; and each question takes a run.
#pragma once

#include <opcert/harness/python/declaration.h>
#include <opcert/specs/plan/plan.h>

#include <functional>

namespace opcert::python {

// What the reference makes of a call, whatever its incoming gradients are.
struct Outline {
  Inference inference;
  double work = 0;  // above 0 for an invalid call, if that is only too large
};

struct PlannedCases {
  std::vector<Case> singles;  // each tries one feature alone
  std::vector<Case> others;
  std::vector<Case> skewed;
};

// Those that plans make long, longest first. They point into `binding`.
std::vector<std::int64_t*> stretching_extents(const Signature& signature, Binding& binding);

// Gives all of them the longest one's extent.
void tie(const std::vector<std::string>& twins, Binding& binding);

class FusedCalls {
 public:
  struct Python {
    std::function<Outline(const Case&)> outline;
    // Values for an input, by the skews of api.h; none past its last skew.
    std::function<std::optional<DataSpec>(int input, const InputSpec&, std::uint64_t seed,
                                          int skew)>
        values;
  };
  // In the units of Outline::work.
  struct Budget {
    double of_plan = 0;
    double of_any_call = 0;
    double of_an_element = 0;
  };

  FusedCalls(Declaration declaration, Python python, const Case& example, const Domain& domain);

  // With the reference's rule. It refers to this.
  OpSpec spec() const;

  const Declaration& declaration() const { return declaration_; }
  const Binding& example() const { return example_; }
  // The call at these extents, or near them, and with no more than a few times its work.
  std::optional<Case> moved_to(Binding binding, const Case& test) const;

  // Following a reference costs far more than a catalogue's rule, so dear cases are thinned.
  PlannedCases planned(const Domain& domain, Profile profile, std::uint64_t seed,
                       const Budget& budget) const;

  // Calls that are large enough to show a small error in all elements, or in a few rows: `turns`
  // for each dim. They have no values yet.
  std::vector<Case> for_statistics(int turns, std::uint64_t seed) const;
  std::optional<Case> with_random_data(const Case& like, std::uint64_t seed) const;

  // Calls with one dim of several tiles, in which one input is far above or below the others, or
  // hides the first or the last tiles; or all have few bits, their extremes last, or opposite
  // signs. `turns` for each dim.
  std::vector<Case> skewed(int turns, std::uint64_t seed) const;

 private:
  Binding with_long_dim(int dim, std::int64_t extent, int most_medium, Random& random) const;
  std::vector<Case> near_example(const Domain& domain, Random& random) const;
  std::optional<Case> long_call(int dim, std::int64_t length, DType dtype, Random& random) const;
  std::optional<Case> with_choice(const std::string& name, const Attr& value, DType dtype,
                                  Random& random) const;
  // Each pair is an input and its skew. False if one lacks that.
  bool add_skewed(Case test, const std::vector<std::pair<int, int>>& skews, Random& random,
                  std::vector<Case>& calls) const;
  void add_crowded(const Case& plain, std::vector<Case>& calls) const;
  void add_skews(const Case& plain, bool is_long, Random& random, std::vector<Case>& calls) const;
  std::vector<Variant> variants(bool asks_reference) const;
  std::optional<Case> call_for(Draw& draw) const;
  std::optional<Case> call_at(const Binding& binding, DType dtype, Random& random,
                              bool one_of_many = false) const;
  std::optional<Case> accepted(Case test, const Domain& domain) const;
  std::optional<Case> with_true_incoming(Case test, const Inference& inference,
                                         const Domain& domain) const;

  Declaration declaration_;
  Python python_;
  Domain domain_;
  Binding example_;
};

}  // namespace opcert::python
