#include <opcert/specs/generate/named_extents.h>

#include <algorithm>
#include <numeric>

namespace opcert {
namespace {

// Multiplications: of a call on a few rows, and of one on tiles.
constexpr double least_budget = 0x1p15;
constexpr double tile_budget = 0x1p19;

class Binder {
 public:
  Binder(const Signature& signature, const Domain& domain, DType dtype, bool with_optionals,
         Random& random)
      : signature_(signature),
        domain_(domain),
        with_optionals_(with_optionals),
        random_(random),
        inner_step_(std::lcm(domain.inner_multiple,
                             std::max<std::int64_t>(domain.alignment / size_of(dtype), 1))) {}

  std::optional<Binding> run(const CaseRequest& request, const Dims& shape) {
    const bool has_pins = request.names_dims();
    others_ = has_pins ? request.other_dims : beside(shape);
    Dims small{2, 3, 4, 5, 6, 7};
    random_.shuffle(small);
    // Extents that differ from each other, so that mixing up two dims shows.
    for (int i = 0; const Dim& dim : signature_.dims) {
      extents()[dim.name] = dim.nearest(open_extent(dim, small[i++ % small.size()]));
    }
    set_batch({}, others_ == OtherDims::ones ? 1 : 2);
    for (const auto& [dim, extent] : request.dims) pin(signature_.dims[dim], extent);
    if (!has_pins) lay_over(chosen_operand(request, shape.size()), shape);
    if (!fit()) return std::nullopt;
    return std::move(binding_);
  }

 private:
  Extents& extents() { return binding_.extents; }
  bool is_pinned(const std::string& dim) const { return std::ranges::count(pinned_, dim) > 0; }

  void pin(const Dim& dim, std::int64_t extent) {
    pinned_.push_back(dim.name);
    extents()[dim.name] = dim.nearest(extent);
    asked_ *= static_cast<double>(std::max<std::int64_t>(extents()[dim.name], 1));
  }

  // A tiled path needs every dim that it tiles to be long enough.
  OtherDims beside(const Dims& shape) {
    const auto is_tile = [](std::int64_t extent) { return extent >= 16; };
    const auto tiles = std::ranges::count_if(shape, is_tile);
    if (shape.product() == 1 && random_.chance(0.7)) return OtherDims::ones;
    if (tiles == 0 || (tiles == 1 && random_.chance(0.7))) return OtherDims::small;
    const bool whole = std::ranges::all_of(
        shape, [&](std::int64_t extent) { return !is_tile(extent) || extent % 16 == 0; });
    return whole ? OtherDims::whole_tiles : OtherDims::ragged_tiles;
  }

  std::int64_t open_extent(const Dim& dim, std::int64_t small) {
    const bool has_typical = !dim.typical.empty();
    if (dim.role == DimRole::fixed) return random_.pick(dim.typical);
    if (others_ == OtherDims::ones) return 1;
    if (dim.role == DimRole::small) {
      if (has_typical && random_.chance(0.4)) return dim.typical[0];
      if (has_typical && random_.chance(0.5)) return random_.pick(dim.typical);
      const std::int64_t most = std::clamp<std::int64_t>(8, dim.least, dim.most);
      const std::int64_t reach = std::min(dim.least + 3, most);
      return random_.between(dim.least, random_.chance(0.8) ? reach : most);
    }
    if (has_typical && others_ == OtherDims::typical) return random_.pick(dim.typical);
    if (dim.role == DimRole::batch) return random_.between(1, 3);
    if (others_ == OtherDims::whole_tiles) return random_.pick({16, 32, 64, 64, 80});
    if (others_ >= OtherDims::ragged_tiles) return random_.pick({33, 65}) + random_.below(15);
    if (has_typical && random_.chance(0.1)) return random_.pick(dim.typical);
    if (dim.most <= 1024 && random_.chance(0.1)) return dim.most;
    return random_.chance(0.1) ? 1 : small + std::max<std::int64_t>(dim.least - 2, 0);
  }

  // `given`, merged or lengthened to the nearest rank that the signature and the domain take.
  void set_batch(Dims given, std::int64_t filler) {
    const Shape& first = signature_.inputs[0].shape;
    int widest = 0;
    for (const auto* operands : {&signature_.inputs, &signature_.results}) {
      for (const Operand& one : *operands) {
        if (one.shape.batched) widest = std::max(widest, one.shape.named_rank());
      }
    }
    const auto is_taken = [&](int rank) {
      return rank >= 0 && rank + widest <= max_rank && (signature_.batch_ranks >> rank & 1U) != 0 &&
             (!first.batched || domain_.has_rank(rank + first.named_rank()));
    };
    int rank = filler > 1 ? random_.pick({0, 1, 1}) : given.size();
    for (int step = 1; !is_taken(rank) && step <= 2 * max_rank; ++step) {
      rank += step % 2 == 1 ? step : -step;
    }
    if (!is_taken(rank)) rank = 0;
    while (given.size() < rank) given.insert(0, filler);
    while (given.size() > rank) {
      if (given.size() > 1) given[1] *= given[0];
      given.erase(0);
    }
    binding_.batch = given;
  }

  std::vector<const Dim*> stretching_in(const Expression& size) const {
    std::vector<const Dim*> dims;
    for (const std::string& name : size.names()) {
      const Dim& dim = signature_.dim(name);
      if (dim.stretches() && !is_pinned(name)) dims.push_back(&dim);
    }
    return dims;
  }

  // Mostly the first input; else any that has room for the plan's rank.
  const Shape& chosen_operand(const CaseRequest& request, int rank) {
    if (request.shapes_result && !signature_.results.empty()) return signature_.results[0].shape;
    const auto has_room = [&](const Shape& shape) {
      const auto stretches = [&](const Shape::Extent& one) {
        return !stretching_in(one.size).empty();
      };
      return shape.batched || std::ranges::count_if(shape.extents, stretches) >= rank;
    };
    std::vector<const Shape*> shapes;
    for (const auto* operands : {&signature_.inputs, &signature_.results}) {
      for (const Operand& one : *operands) {
        if (has_room(one.shape)) shapes.push_back(&one.shape);
      }
    }
    if (shapes.empty()) return signature_.inputs[0].shape;
    return *(random_.chance(0.5) ? shapes[0] : random_.pick(shapes));
  }

  void lay_over(const Shape& operand, Dims shape) {
    for (int at = operand.named_rank() - 1; at >= 0 && !shape.empty(); --at) {
      const Expression& size = operand.extents[at].size;
      const std::vector<const Dim*> dims = stretching_in(size);
      if (dims.empty()) continue;
      const Dim& dim = *random_.pick(dims);
      std::int64_t extent = shape.back();
      shape.erase(shape.size() - 1);
      // With "2*n" it is mostly n that gets the telling extent, since a kernel loops over that.
      if (extent > 4096 || random_.chance(0.3)) {
        const auto solved = size.solve(dim.name, dim.least, extent, extents());
        // With "ceil(n/128)" that would make the other operands far larger than was asked.
        if (solved && *solved <= std::max<std::int64_t>(16 * extent, 1024)) extent = *solved;
      }
      pin(dim, extent);
    }
    if (!operand.batched) return;
    set_batch(shape, 1);
    asked_ *= static_cast<double>(std::max<std::int64_t>(binding_.batch.product(), 1));
  }

  // Changes one of `names` so that `holds` does, by as little as it can, and a pinned one last.
  template <class Holds>
  bool satisfy(std::vector<std::string> names, Holds holds) {
    random_.shuffle(names);
    std::ranges::stable_partition(names, [&](const std::string& name) { return !is_pinned(name); });
    for (const std::string& name : names) {
      const Dim& dim = signature_.dim(name);
      std::int64_t& extent = extents()[name];
      const std::int64_t was = extent;
      const auto does = [&](std::int64_t tried) {
        extent = dim.nearest(tried);
        return (extent > 0 || was == 0 || !dim.stretches()) && holds();
      };
      const std::int64_t reach = dim.stretches() ? 256 : 8;
      for (std::int64_t step = 1; step <= reach; ++step) {
        if (does(was + step) || does(was - step)) return true;
      }
      if (std::ranges::any_of(dim.typical, does)) return true;
      for (const std::string& other : names) {
        if (dim.stretches() && other != name && does(extents()[other])) return true;
      }
      for (std::int64_t far = 512; far <= 1 << 22 && dim.stretches(); far *= 2) {
        if (does((was / far + 1) * far)) return true;
      }
      extent = was;
    }
    return false;
  }

  bool suits_domain(const Operand& operand) {
    if (operand.shape.extents.empty() || (operand.optional && !with_optionals_)) return true;
    const std::int64_t inner = operand.shape.extents.back().size.value(extents()).value_or(0);
    const bool has_rows =
        operand.shape.named_rank() + (operand.shape.batched ? binding_.batch.size() : 0) > 1;
    return inner % (has_rows ? inner_step_ : domain_.inner_multiple) == 0 &&
           inner <= domain_.max_inner;
  }

  // Meets each condition in turn, which may break an earlier one. False if one cannot be met.
  bool meet_conditions() {
    for (const Expression& constraint : signature_.constraints) {
      const auto holds = [&] { return constraint.value(extents()).value_or(0) != 0; };
      if (!holds() && !satisfy(constraint.names(), holds)) return false;
    }
    for (const auto* operands : {&signature_.inputs, &signature_.results}) {
      for (const Operand& operand : *operands) {
        const auto suits = [&] { return suits_domain(operand); };
        if (!suits() && !satisfy(operand.shape.extents.back().size.names(), suits)) return false;
        const auto holds = [&] { return is_feasible(operand, binding_); };
        if (holds()) continue;
        std::vector<std::string> names = operand.contents.limit.names();
        for (const Shape::Extent& extent : operand.shape.extents) {
          names.insert(names.end(), extent.size.names().begin(), extent.size.names().end());
        }
        if (!satisfy(names, holds)) return false;
      }
    }
    return true;
  }

  // Halves the longest dim that the plan left open. False if all are as short as they can be.
  bool shorten() {
    const Dim* longest = nullptr;
    std::int64_t most = 1;
    for (const Dim& dim : signature_.dims) {
      const std::int64_t extent = extents()[dim.name];
      if (is_pinned(dim.name) || dim.nearest(extent / 2) == extent) continue;
      // A tile of a few rows is more use than a batch of them.
      const std::int64_t weight = extent > 1 && dim.role == DimRole::batch ? 16 * extent : extent;
      if (weight > most) std::tie(most, longest) = std::pair(weight, &dim);
    }
    if (longest == nullptr) return false;
    extents()[longest->name] = longest->nearest(extents()[longest->name] / 2);
    return true;
  }

  bool fit() {
    // Dims that are fixed or have a least extent set a floor that no budget can lower.
    Binding least;
    for (const Dim& dim : signature_.dims) least.extents[dim.name] = dim.nearest(1);
    const double floor = std::max(work_at(signature_, least), 1.0);
    const double base = others_ == OtherDims::typical       ? 16 * tile_budget
                        : others_ >= OtherDims::whole_tiles ? tile_budget
                                                            : least_budget;
    const double budget = std::max({base, std::min(8 * asked_, asked_ + 0x1p22), 8 * floor});
    const auto is_over = [&] {
      return work_at(signature_, binding_) > budget ||
             largest_operand(signature_, binding_) > static_cast<double>(domain_.max_elements);
    };
    for (int round = 0; round < 4; ++round) {
      for (bool can = round < 2; can && is_over();) can = shorten();
      if (!meet_conditions()) return false;
      if (round == 0 && is_over()) continue;
      if (objection(signature_, binding_)) continue;
      return work_at(signature_, binding_) <= std::max({0x1p25, 64 * asked_, 64 * floor});
    }
    return false;
  }

  const Signature& signature_;
  const Domain& domain_;
  bool with_optionals_;
  Random& random_;
  std::int64_t inner_step_;
  OtherDims others_ = OtherDims::any;
  Binding binding_;
  std::vector<std::string> pinned_;
  double asked_ = 1;  // the product of the extents that the plan wants
};

}  // namespace

std::optional<Binding> draw_binding(const Signature& signature, const CaseRequest& request,
                                    const Dims& shape, const Domain& domain, DType dtype,
                                    bool with_optionals, Random& random) {
  return Binder(signature, domain, dtype, with_optionals, random).run(request, shape);
}

}  // namespace opcert
