#include <opcert/specs/generate/case_space.h>

#include <opcert/specs/generate/arrangements.h>
#include <opcert/specs/generate/dressing.h>
#include <opcert/specs/generate/flavours.h>
#include <opcert/specs/generate/shapes.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace opcert {
namespace {

constexpr int tries = 10;

// Each stage draws from a stream of its own, so that changing one feature leaves the others alone.
enum Stage : std::uint8_t { choosing, shaping, arguments, dressing, sequencing, lending };

template <class Level, class Keep>
std::vector<int> levels_up_to(Level last, Keep keep) {
  std::vector<int> levels;
  for (int level = 0; level <= static_cast<int>(last); ++level) {
    if (keep(static_cast<Level>(level))) levels.push_back(level);
  }
  return levels;
}

template <class Level>
std::vector<int> levels_up_to(Level last) {
  return levels_up_to(last, [](Level /*level*/) { return true; });
}

std::vector<int> same_or_any_of(DTypeSet dtypes) {
  std::vector<int> levels{0};
  for (const DType dtype : dtypes.list()) levels.push_back(1 + static_cast<int>(dtype));
  return levels;
}

bool is_off_axis(Geometry geometry) {
  return geometry == Geometry::unit_other || geometry == Geometry::medium_other ||
         geometry == Geometry::empty_other || geometry == Geometry::past_1024_other ||
         geometry == Geometry::past_65535_other;
}

// How often an open factor takes a level, against its others.
double weight(Factor factor, int level) {
  if (factor == Factor::dtype) return is_floating(static_cast<DType>(level)) ? 1 : 0.5;
  if (factor == Factor::count) return std::array{1.0, 0.15, 0.6, 0.08}[level];
  // The first variant is the op's plainest use, and the one that kernels have most paths for.
  if (factor == Factor::variant) return level == 0 ? 1 : 0.4;
  if (factor != Factor::geometry) return 1;
  const auto geometry = static_cast<Geometry>(level);
  if (is_long(geometry)) return 0;
  if (geometry <= Geometry::rank4) return 1;
  return geometry <= Geometry::medium_other ? 0.5 : 0.15;
}

int weighted_level(Factor factor, const std::vector<int>& levels, Random& random) {
  constexpr int most_rejections = 64;
  int level = random.pick(levels);
  for (int i = 0; i < most_rejections && !random.chance(weight(factor, level)); ++i) {
    level = random.pick(levels);
  }
  return level;
}

// These cost time, or override other features, and so leave their plain level less often.
double share_of(Factor factor) {
  if (factor == Factor::execution) return 0.2;
  return factor == Factor::sharing ? 0.3 : 1;
}

// Opens the way for pinned features that only some calls can have.
void prepare_for_pins(const Sketch& sketch, Levels& chosen, Random& random) {
  const Levels& pinned = sketch.pinned;
  const auto prefer = [&](Factor factor, auto level) {
    if (!pinned.has(factor) && chosen.has(factor)) chosen.set(factor, level);
  };
  if (pinned.has(Factor::out_layout) || pinned.has(Factor::out_dtype) ||
      pinned.as<Offsets>(Factor::offsets) == Offsets::out ||
      involves_out(pinned.as<Sharing>(Factor::sharing)) || sketch.flaw >= Flaw::out_dtype) {
    prefer(Factor::form, CallForm::out);
  }
  if (pinned[Factor::sharing] > 0) {
    prefer(Factor::other_dtype, 0);
    prefer(Factor::out_dtype, 0);
  }
  if (pinned.has(Factor::position)) {
    const auto flavour = static_cast<Flavour>(
        random.between(static_cast<int>(Flavour::nan), static_cast<int>(Flavour::limit)));
    const bool suited =
        !pinned.has(Factor::dtype) || suits(pinned.as<DType>(Factor::dtype), flavour);
    // Every number type has limits, which leaves the dtypes free for other pins.
    prefer(Factor::flavour, suited && random.chance(0.7) ? flavour : Flavour::limit);
  }
  for (const Factor layout : {Factor::first_layout, Factor::other_layout, Factor::out_layout}) {
    if (pinned.has(layout)) prefer(Factor::sharing, Sharing::none);
    const auto arrangement = pinned.as<Arrangement>(layout);
    if (arrangement == Arrangement::like_first && chosen[Factor::first_layout] == 0) {
      prefer(Factor::first_layout, random.pick({Arrangement::padded_odd, Arrangement::transposed,
                                                Arrangement::stepped_inner}));
    }
  }
}

// Strides on dims of extent 1 need such a dim: the shortest gives way, if it is a short one.
void make_room_for_unit_strides(const Levels& chosen, Dims& shape) {
  const auto wants = [&](Factor layout) {
    return chosen.as<Arrangement>(layout) == Arrangement::unit_dim_strides;
  };
  if (!wants(Factor::first_layout) && !wants(Factor::other_layout) && !wants(Factor::out_layout))
    return;
  std::int64_t* shortest = nullptr;
  for (std::int64_t& extent : shape) {
    if (extent > 0 && (shortest == nullptr || extent < *shortest)) shortest = &extent;
  }
  if (shortest != nullptr && *shortest <= 9) *shortest = 1;
}

int draw_count(ListLength length, Random& random) {
  switch (length) {
    case ListLength::one: return 1;
    case ListLength::few: return 3 + random.below(4);
    case ListLength::dozens: return static_cast<int>(draw_extent(3, 5, random)) + 2;
    case ListLength::two: break;
  }
  return 2;
}

// Some of the lender's options that the call leaves at their defaults. False if there is none.
bool borrow_options(const OpSpec& op, const Attrs& lent, Attrs& own, Random& random) {
  std::vector<Attrs::Entry> options;
  for (const auto& [name, value] : lent) {
    if (is_option(*op.find_param(name)) && lent.has(name) && own.find(name) == nullptr) {
      options.emplace_back(name, value);
    }
  }
  if (options.empty()) return false;
  random.shuffle(options);
  options.resize(random.between(1, std::ssize(options)));
  for (const auto& [name, value] : options) own.set(name, value);
  return true;
}

// Moves each real number of the call by so little that a cache which prints it, or keeps it in a
// narrower type, takes it for the same. False if there is none.
bool nudge_numbers(Case& test) {
  const double step = main_dtype(test) == f64 ? 0x1p-32 : 0x1p-18;
  const auto nudge = [&](auto& number) {
    auto* real = std::get_if<double>(&number);
    if (real == nullptr || !(std::abs(*real) < 0x1p20)) return false;
    *real += *real == 0 ? step / 16 : *real * step;
    return true;
  };
  bool any = false;
  for (InputSpec& input : test.inputs) {
    if (input.kind == InputSpec::Kind::scalar && nudge(input.scalar)) any = true;
  }
  for (auto [name, value] : Attrs(test.attrs)) {
    if (!nudge(value)) continue;
    test.attrs.set(name, value);
    any = true;
  }
  return any;
}

bool meets(const Levels& pinned, const Levels& features) {
  for (int i = 0; i < factor_count; ++i) {
    const auto factor = static_cast<Factor>(i);
    if (pinned.has(factor) && pinned[factor] != features[factor]) return false;
  }
  return true;
}

bool fits(Flaw flaw, Validity validity) {
  if (flaw == Flaw::none) return validity == Validity::valid || validity == Validity::optional;
  return flaw == Flaw::any_validity || validity == Validity::invalid;
}

// PyTorch's CPU kernel for joining tensors divides by the stride that a dense `out` has on the
// axis, even where that has extent 1; see docs/found.md. Kernels that wrap it must count as right,
// so these few calls are kept in a case file instead.
bool trips_pytorch(const OpSpec& op, const Case& test) {
  const auto has_elements = [](const InputSpec& input) { return input.layout.numel() > 0; };
  if (test.outs.empty() || op.params[0].type != ParamType::tensor_list ||
      std::ranges::count_if(test.inputs, has_elements) != 1) {
    return false;
  }
  const Layout& out = test.outs[0].layout;
  return out.is_dense() && std::ranges::any_of(out.strides, [&](std::int64_t stride) {
           return stride == 0 || out.numel() % stride != 0;
         });
}

}  // namespace

CaseSpace::CaseSpace(const OpSpec& op, const Domain& domain)
    : op_(op), domain_(intersect(domain, op.domain)) {
  ranks_ = ((2U << op.most_rank) - 1) >> op.least_rank << op.least_rank;
  // An op with one rank of shape, such as (M, K, N), does not give its first input that rank.
  if (op.least_rank < op.most_rank && (ranks_ & domain_.ranks) != 0) ranks_ &= domain_.ranks;
  list_levels();
}

void CaseSpace::list_levels() {
  const auto of = [&](Factor factor) -> auto& { return levels_[static_cast<int>(factor)]; };
  const DTypeSet dtypes = op_.dtypes & domain_.dtypes;
  const bool has_list = std::ranges::count(op_.params, ParamType::tensor_list, &Param::type) > 0;
  const bool has_others = has_list || std::ranges::count_if(op_.params, &Param::is_input) > 1;
  const bool has_out = op_.has(CallForm::out) && domain_.has(CallForm::out);

  of(Factor::dtype) = levels_up_to(dtypes.empty() ? f32 : dtypes.list().back(),
                                   [&](DType dtype) { return dtypes.contains(dtype); });
  of(Factor::form) = levels_up_to(
      CallForm::inplace, [&](CallForm form) { return op_.has(form) && domain_.has(form); });
  of(Factor::variant) = levels_up_to(static_cast<int>(op_.variants.size()) - 1);
  of(Factor::geometry) = levels_up_to(Geometry::past_65535_other, [&](Geometry geometry) {
    Random random(0);
    const auto sample = draw_shape(geometry, AxisPlace::last, ranks_, random);
    return sample && (domain_.empty || sample->shape.product() > 0) &&
           (op_.has_axis || !is_off_axis(geometry));
  });
  of(Factor::axis) = levels_up_to(AxisPlace::last);
  if (op_.has_axis) of(Factor::spelling) = {0, 1};
  if (has_list) of(Factor::count) = levels_up_to(ListLength::dozens);
  of(Factor::position) = levels_up_to(Position::everywhere);
  if (op_.promotes && domain_.mixed_dtypes) of(Factor::other_dtype) = same_or_any_of(dtypes);
  if (has_out && op_.out_dtype != OutDType::same && domain_.mixed_dtypes) {
    // Complex types only for an op that is tested on them.
    of(Factor::out_dtype) = same_or_any_of((real_dtypes | op_.dtypes) & domain_.dtypes);
  }
  const auto admitted = [&](Arrangement one) { return admits(domain_, one); };
  of(Factor::first_layout) = levels_up_to(Arrangement::flipped_outer, admitted);
  if (has_others) of(Factor::other_layout) = levels_up_to(Arrangement::like_first, admitted);
  if (has_out) {
    of(Factor::out_layout) = levels_up_to(Arrangement::like_first, [&](Arrangement one) {
      return admitted(one) && is_writable(one);
    });
  }
  of(Factor::offsets) = levels_up_to(Offsets::all, [&](Offsets which) {
    return (has_others || which != Offsets::other) && (has_out || which != Offsets::out);
  });
  of(Factor::sharing) = levels_up_to(Sharing::out_beside_input, [&](Sharing sharing) {
    if (sharing == Sharing::none) return true;
    if (sharing != Sharing::slices_of_one_buffer && !domain_.aliasing) return false;
    if (!involves_out(sharing)) return has_others;
    return has_out && op_.out_aliasing == OutAliasing::valid;
  });
  of(Factor::flavour) =
      levels_up_to(Flavour::hole, [&](Flavour flavour) { return admits(op_, domain_, flavour); });
  of(Factor::execution) = levels_up_to(Execution::sequence);
}

Levels CaseSpace::choose(const Sketch& sketch, Random& random) const {
  Levels chosen = sketch.pinned;
  for (int i = 0; i < factor_count; ++i) {
    const auto factor = static_cast<Factor>(i);
    if (chosen.has(factor) || levels(factor).empty()) continue;
    const bool plain =
        has_plain_level(factor) && !random.chance((1 - sketch.calm) * share_of(factor));
    chosen.set(factor, plain ? 0 : weighted_level(factor, levels(factor), random));
  }
  prepare_for_pins(sketch, chosen, random);
  if (!sketch.pinned.has(Factor::dtype) && chosen[Factor::flavour] > 0) {
    const auto flavour = chosen.as<Flavour>(Factor::flavour);
    // A pinned flavour looks harder for a dtype that can show it.
    const int looks = sketch.pinned.has(Factor::flavour) ? 32 : 1;
    for (int i = 0; i < looks && !suits(chosen.as<DType>(Factor::dtype), flavour); ++i) {
      chosen.set(Factor::dtype, random.pick(levels(Factor::dtype)));
    }
  }
  return chosen;
}

std::optional<Draw::Choices> CaseSpace::choose_call(const Sketch& sketch, const Levels& chosen,
                                                    Random& random) const {
  const auto place = chosen.as<AxisPlace>(Factor::axis);
  std::optional<ShapeAndAxis> drawn;
  if (sketch.shape) {
    drawn = {*sketch.shape, sketch.axis};
  } else if (sketch.small) {
    drawn = draw_small_shape(place, ranks_, random);
  } else if (chosen.has(Factor::geometry)) {
    const auto geometry = chosen.as<Geometry>(Factor::geometry);
    drawn = draw_shape(geometry, place, ranks_, random);
    if (drawn && op_.is_product()) fill_product(geometry, drawn->shape, random);
  }
  if (!drawn) return std::nullopt;
  if (!sketch.shape) make_room_for_unit_strides(chosen, drawn->shape);

  Draw::Choices choices{.shape = drawn->shape,
                        .axis = drawn->axis,
                        .negative_axes = chosen[Factor::spelling] == 1,
                        .dtype = chosen.as<DType>(Factor::dtype),
                        .call = chosen.as<CallForm>(Factor::form)};
  choices.other_dtype = chosen[Factor::other_dtype] > 0
                            ? static_cast<DType>(chosen[Factor::other_dtype] - 1)
                            : choices.dtype;
  if (!choices.shape.empty()) {
    const std::int64_t aligned =
        choices.shape.size() > 1 ? domain_.alignment / size_of(choices.dtype) : 1;
    const std::int64_t step = std::lcm(domain_.inner_multiple, std::max<std::int64_t>(aligned, 1));
    std::int64_t& inner = choices.shape.back();
    inner = std::min((inner + step - 1) / step, domain_.max_inner / step) * step;
  }
  if (chosen.has(Factor::count)) {
    choices.count =
        sketch.count > 0 ? sketch.count : draw_count(chosen.as<ListLength>(Factor::count), random);
    constexpr std::int64_t most_elements = 50000;
    if (choices.count > 3 && choices.count * choices.shape.product() > most_elements) {
      if (sketch.pinned.has(Factor::count) && choices.shape.product() > 5000) return std::nullopt;
      if (!sketch.pinned.has(Factor::count)) choices.count = 2;
    }
  }
  return choices;
}

std::optional<Drawn> CaseSpace::build(const Sketch& sketch, const Levels& chosen,
                                      std::uint64_t seed) const {
  Random shapes(derive_seed(seed, shaping));
  const std::optional<Draw::Choices> choices = choose_call(sketch, chosen, shapes);
  if (!choices) return std::nullopt;

  Draw draw(*choices, domain_, derive_seed(seed, arguments));
  const auto& variants = sketch.flaw == Flaw::variant ? op_.invalid_variants : op_.variants;
  variants[chosen[Factor::variant]].draw(draw);
  if (draw.rejected_) return std::nullopt;
  if (sketch.lender) {
    Draw lender(*choices, domain_, derive_seed(seed, lending));
    op_.variants[*sketch.lender].draw(lender);
    if (lender.rejected_ ||
        !borrow_options(op_, lender.drawn_.attrs, draw.drawn_.attrs, lender.random())) {
      return std::nullopt;
    }
  }

  Drawn drawn{std::move(draw.drawn_), chosen};
  drawn.test.op = op_.name;
  drawn.test.seed = seed >> 48U;
  if (sketch.shape || sketch.small) drawn.features.set(Factor::geometry, Levels::unset);
  drawn.features.set(Factor::axis, place_of(choices->axis, choices->shape.size()));
  if (chosen[Factor::count] > static_cast<int>(ListLength::one) && choices->count == 2) {
    drawn.features.set(Factor::count, ListLength::two);
  }
  const Wardrobe wardrobe{
      op_, domain_, *choices, draw.inputs_with_data_, draw.out_shape_, sketch.flaw, sketch.flush};
  if (!dress(wardrobe, derive_seed(seed, dressing), drawn)) return std::nullopt;
  if (!meets(sketch.pinned, drawn.features)) return std::nullopt;
  if (!fits(sketch.flaw, infer(op_, drawn.test).validity)) return std::nullopt;
  if (excludes(domain_, op_, drawn.test) || trips_pytorch(op_, drawn.test)) return std::nullopt;
  return drawn;
}

// A, B, A: B is the same call but for one feature, so that a cache keyed without it is found stale.
bool CaseSpace::add_earlier_calls(const Sketch& sketch, Levels chosen, std::uint64_t seed,
                                  Case& test) const {
  if (sketch.nudges) {
    std::vector<Case> earlier{test, test};
    if (!nudge_numbers(earlier[1]) || infer(op_, earlier[1]).validity != Validity::valid) {
      return false;
    }
    test.before = std::move(earlier);
    return true;
  }
  Sketch loose = sketch;
  loose.pinned = {};
  Random random(derive_seed(seed, sequencing));
  if (random.chance(sketch.shape ? 0.6 : 0.2)) {
    // Or but for its values alone, against a cache that is keyed by address.
    std::vector<Case> earlier{test, test};
    for (InputSpec& input : earlier[1].inputs) ++input.data.seed;
    test.before = std::move(earlier);
    return true;
  }
  for (int attempt = 0; attempt < tries; ++attempt) {
    const Factor factor =
        random.pick({Factor::dtype, Factor::variant, Factor::axis, Factor::first_layout,
                     Factor::first_layout, Factor::other_layout, Factor::out_layout,
                     Factor::out_dtype, Factor::offsets, Factor::flavour});
    if (levels(factor).empty() || (factor == Factor::variant && sketch.flaw == Flaw::variant))
      continue;
    const int level = chosen[factor];
    chosen.set(factor, random.pick(levels(factor)));
    std::optional<Drawn> between =
        chosen[factor] == level ? std::nullopt : build(loose, chosen, seed);
    chosen.set(factor, level);
    if (!between) continue;
    std::vector<Case> earlier{test, std::move(between->test)};
    test.before = std::move(earlier);
    return true;
  }
  return false;
}

std::optional<Drawn> CaseSpace::draw(const Sketch& sketch, std::uint64_t seed) const {
  for (const Factor needed : {Factor::dtype, Factor::form, Factor::variant}) {
    if (levels(needed).empty()) return std::nullopt;
  }
  for (int attempt = 0; attempt < tries; ++attempt) {
    const std::uint64_t attempt_seed = derive_seed(seed, attempt);
    Random random(derive_seed(attempt_seed, choosing));
    const Levels chosen = choose(sketch, random);
    std::optional<Drawn> drawn = build(sketch, chosen, attempt_seed);
    if (drawn && (chosen.as<Execution>(Factor::execution) != Execution::sequence ||
                  add_earlier_calls(sketch, chosen, attempt_seed, drawn->test))) {
      return drawn;
    }
  }
  return std::nullopt;
}

}  // namespace opcert
