// All the cases of one op inside one domain, and how to draw one that fits a request.
#pragma once

#include <opcert/specs/draw.h>
#include <opcert/specs/generate/case_request.h>
#include <opcert/specs/op_spec.h>

#include <array>
#include <optional>
#include <span>
#include <vector>

namespace opcert {

struct Drawn {
  Case test;
  // The features that the case really has. A layout that makes no difference to the shape, or data
  // in an empty tensor, is not among them, so that it does not count as covered.
  Levels features;
};

// An attribute that may be left out, and whose value does not depend on the operands' shapes.
inline bool is_option(const Param& param) {
  return param.fallback && param.type >= ParamType::flag && param.type <= ParamType::dtype;
}

// The level that draws the highest lot. A level more or fewer changes no choice but of that level.
int level_by_lot(Factor factor, std::span<const int> levels, std::uint64_t seed);

class CaseSpace {
 public:
  // `op` must outlive this.
  CaseSpace(const OpSpec& op, const Domain& domain);

  const OpSpec& op() const { return op_; }
  const Domain& domain() const { return domain_; }
  std::uint32_t ranks() const { return ranks_; }  // a bit for each rank of shape that can be drawn

  // Empty for a factor that does not apply to the op.
  const std::vector<int>& levels(Factor factor) const { return levels_[static_cast<int>(factor)]; }

  // A pure function of its arguments. Nothing if a few tries find no case with the pinned features.
  std::optional<Drawn> draw(const CaseRequest& request, std::uint64_t seed) const;

 private:
  void list_levels();
  Levels choose(const CaseRequest& request, Random& random) const;
  std::optional<Draw::Choices> choose_call(const CaseRequest& request, const Levels& chosen,
                                           Random& random) const;
  std::optional<Drawn> build(const CaseRequest& request, const Levels& chosen,
                             std::uint64_t seed) const;
  bool add_earlier_calls(const CaseRequest& request, Levels chosen, std::uint64_t seed,
                         Case& test) const;

  const OpSpec& op_;
  Domain domain_;
  std::uint32_t ranks_ = 0;
  std::array<std::vector<int>, factor_count> levels_;
};

}  // namespace opcert
