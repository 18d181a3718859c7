#include <opcert/specs/generate/case_space.h>

#include <opcert/specs/attribute_limits.h>
#include <opcert/specs/generate/complete.h>
#include <opcert/specs/generate/data_classes.h>
#include <opcert/specs/generate/layout_classes.h>
#include <opcert/specs/generate/named_extents.h>
#include <opcert/specs/generate/shapes.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

namespace opcert {
namespace {

constexpr int tries = 10;

// Each stage draws from a stream of its own, so that changing one feature leaves the others alone.
enum Stage : std::uint8_t {
  choosing,
  shaping,
  arguments,
  dressing,
  sequencing,
  lending,
  threading,
  fitting
};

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

bool is_off_axis(ShapeClass shape_class) {
  return shape_class == ShapeClass::unit_other || shape_class == ShapeClass::medium_other ||
         shape_class == ShapeClass::empty_other || shape_class == ShapeClass::past_1024_other ||
         shape_class == ShapeClass::past_65535_other;
}

// How often an open factor takes a level, against its others.
double weight(Factor factor, int level) {
  if (factor == Factor::count) return std::array{1.0, 0.15, 0.6, 0.08}[level];
  // The first variant is the op's plainest use, and the one that kernels have most paths for.
  if (factor == Factor::variant) return level == 0 ? 1 : 0.4;
  if (factor != Factor::shape_class) return 1;
  const auto shape_class = static_cast<ShapeClass>(level);
  if (is_long(shape_class)) return 0;
  if (shape_class <= ShapeClass::rank4) return 1;
  return shape_class <= ShapeClass::medium_other ? 0.5 : 0.15;
}

// SplitMix64's last step.
std::uint64_t mixed(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) + 0x9e3779b97f4a7c15;
  hash = (hash ^ hash >> 30U) * 0xbf58476d1ce4e5b9;
  hash = (hash ^ hash >> 27U) * 0x94d049bb133111eb;
  return hash ^ hash >> 31U;
}

int weighted_level(Factor factor, const std::vector<int>& levels, Random& random) {
  if (factor == Factor::dtype || factor == Factor::other_dtype || factor == Factor::out_dtype) {
    return level_by_lot(factor, levels, random.bits());
  }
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
void prepare_for_pins(const CaseRequest& request, Levels& chosen, Random& random) {
  const Levels& pinned = request.pinned;
  const auto prefer = [&](Factor factor, auto level) {
    if (!pinned.has(factor) && chosen.has(factor)) chosen.set(factor, level);
  };
  if (pinned.has(Factor::out_layout) || pinned.has(Factor::out_dtype) ||
      pinned.as<Offsets>(Factor::offsets) == Offsets::out ||
      involves_out(pinned.as<Sharing>(Factor::sharing)) ||
      request.invalidity >= Invalidity::out_dtype) {
    prefer(Factor::form, CallForm::out);
  }
  if (pinned[Factor::sharing] > 0) {
    prefer(Factor::other_dtype, 0);
    prefer(Factor::out_dtype, 0);
  }
  if (pinned.has(Factor::position)) {
    const auto data_class = static_cast<DataClass>(
        random.between(static_cast<int>(DataClass::nan), static_cast<int>(DataClass::limit)));
    const bool suited =
        !pinned.has(Factor::dtype) || suits(pinned.as<DType>(Factor::dtype), data_class);
    // Every number type has limits, which leaves the dtypes free for other pins.
    prefer(Factor::data_class, suited && random.chance(0.7) ? data_class : DataClass::limit);
  }
  for (const Factor layout : {Factor::first_layout, Factor::other_layout, Factor::out_layout}) {
    if (pinned.has(layout)) prefer(Factor::sharing, Sharing::none);
    const auto layout_class = pinned.as<LayoutClass>(layout);
    if (layout_class == LayoutClass::like_first && chosen[Factor::first_layout] == 0) {
      prefer(Factor::first_layout, random.pick({LayoutClass::padded_odd, LayoutClass::transposed,
                                                LayoutClass::stepped_inner}));
    }
  }
}

// Strides on dims of extent 1 need such a dim: the shortest gives way, if it is a short one.
void make_room_for_unit_strides(const Levels& chosen, Dims& shape) {
  const auto wants = [&](Factor layout) {
    return chosen.as<LayoutClass>(layout) == LayoutClass::unit_dim_strides;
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

// Without inputs, the numbers of a call make its shape.
bool keeps_result_shapes(const OpSpec& op, const Case& before, const Case& after) {
  const auto results = [&](const Case& test) {
    return op.rule(test, resolve_attrs(op, test)).results;
  };
  return !before.inputs.empty() || std::ranges::equal(results(before), results(after), {},
                                                      &ResultSpec::shape, &ResultSpec::shape);
}

bool meets(const Levels& pinned, const Levels& features) {
  for (int i = 0; i < factor_count; ++i) {
    const auto factor = static_cast<Factor>(i);
    if (pinned.has(factor) && pinned[factor] != features[factor]) return false;
  }
  return true;
}

bool fits(Invalidity invalidity, Validity validity) {
  if (invalidity == Invalidity::none)
    return validity == Validity::valid || validity == Validity::optional;
  return invalidity == Invalidity::any_validity || validity == Validity::invalid;
}

// One thread takes a library's serial path, and 16 are more than most cases have rows.
int draw_threads(Random random) {
  return random.chance(0.6) ? usual_threads : random.pick({1, 1, 1, 1, 2, 2, 2, 4, 4, 7, 7, 16});
}

}  // namespace

std::uint64_t CaseRequest::key() const {
  std::uint64_t hash = 0;
  // What is left as it was adds nothing, so that a new factor or field moves no case.
  const auto add = [&](int field, std::int64_t value, std::int64_t unset) {
    if (value != unset) hash = mixed(mixed(hash, field), value);
  };
  for (int i = 0; i < factor_count; ++i)
    add(100 + i, pinned[static_cast<Factor>(i)], Levels::unset);
  for (const std::int64_t extent : shape.value_or(Dims{})) add(0, extent, -1);
  for (const DimPin& pin : dims) add(200 + pin.dim, pin.extent, -1);
  int field = 0;
  for (const int value :
       {static_cast<int>(plain_share * 100), static_cast<int>(invalidity), shape ? 1 + axis : 0,
        count, static_cast<int>(small), options_from.value_or(-1) + 1, static_cast<int>(nudges),
        static_cast<int>(flush), static_cast<int>(same_data), threads, turn,
        static_cast<int>(other_dims), static_cast<int>(shapes_result)}) {
    add(++field, value, 0);
  }
  return hash;
}

int level_by_lot(Factor factor, std::span<const int> levels, std::uint64_t seed) {
  return std::ranges::max(levels, {}, [&](int level) {
    const std::uint64_t lot = mixed(seed, level);
    // A floating dtype has two lots, and so comes twice as often.
    const bool twice = factor == Factor::dtype && is_floating(static_cast<DType>(level));
    return twice ? std::max(lot, mixed(lot, 0)) : lot;
  });
}

CaseSpace::CaseSpace(const OpSpec& op, const Domain& domain)
    : op_(op), domain_(intersect(domain, op.domain)) {
  ranks_ = ((2U << op.most_rank) - 1) >> op.least_rank << op.least_rank;
  // With named dims the plan's shape is only a part of some operand's.
  if (op.signature && domain_.ranks != 0) {
    const auto highest = static_cast<unsigned>(std::bit_width(domain_.ranks & 0x1ffU));
    const std::uint32_t reached = ranks_ & ((1U << highest) - 1);
    if (reached != 0) ranks_ = reached;
  } else if ((ranks_ & domain_.ranks) != 0) {
    ranks_ &= domain_.ranks;
  }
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
  of(Factor::shape_class) = levels_up_to(ShapeClass::past_65535_other, [&](ShapeClass shape_class) {
    Random random(0);
    const auto sample = draw_shape(shape_class, AxisPlace::last, ranks_, random);
    return sample && (domain_.empty || sample->shape.product() > 0) &&
           (op_.has_axis || !is_off_axis(shape_class));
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
  const auto admitted = [&](LayoutClass one) { return admits(domain_, one); };
  of(Factor::first_layout) = levels_up_to(LayoutClass::flipped_outer, admitted);
  if (has_others) of(Factor::other_layout) = levels_up_to(LayoutClass::like_first, admitted);
  if (has_out) {
    of(Factor::out_layout) = levels_up_to(LayoutClass::like_first, [&](LayoutClass one) {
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
  of(Factor::data_class) = levels_up_to(
      DataClass::hole, [&](DataClass data_class) { return admits(op_, domain_, data_class); });
  of(Factor::execution) = levels_up_to(Execution::sequence);
}

Levels CaseSpace::choose(const CaseRequest& request, Random& random) const {
  Levels chosen = request.pinned;
  // The dtype is the first factor, and so takes the first draw.
  const std::uint64_t dtype_lots = Random(random).bits();
  for (int i = 0; i < factor_count; ++i) {
    const auto factor = static_cast<Factor>(i);
    if (chosen.has(factor) || levels(factor).empty()) continue;
    const bool plain =
        has_plain_level(factor) && !random.chance((1 - request.plain_share) * share_of(factor));
    chosen.set(factor, plain ? 0 : weighted_level(factor, levels(factor), random));
  }
  prepare_for_pins(request, chosen, random);
  if (!request.pinned.has(Factor::dtype) && chosen[Factor::data_class] > 0) {
    const auto data_class = chosen.as<DataClass>(Factor::data_class);
    if (suits(chosen.as<DType>(Factor::dtype), data_class)) return chosen;
    std::vector<int> suited = levels(Factor::dtype);
    std::erase_if(suited, [&](int dtype) { return !suits(static_cast<DType>(dtype), data_class); });
    // Left to chance, a data class that few dtypes can show must not make those common.
    if (!suited.empty() && (request.pinned.has(Factor::data_class) || random.chance(0.5))) {
      chosen.set(Factor::dtype, level_by_lot(Factor::dtype, suited, dtype_lots));
    }
  }
  return chosen;
}

std::optional<Draw::Choices> CaseSpace::choose_call(const CaseRequest& request,
                                                    const Levels& chosen, Random& random) const {
  const auto place = chosen.as<AxisPlace>(Factor::axis);
  std::optional<ShapeAndAxis> drawn;
  if (request.shape || request.names_dims()) {
    drawn = {request.shape.value_or(Dims{}), request.axis};
  } else if (request.small) {
    drawn = draw_small_shape(place, ranks_, random);
  } else if (chosen.has(Factor::shape_class)) {
    drawn = draw_shape(chosen.as<ShapeClass>(Factor::shape_class), place, ranks_, random);
  }
  if (!drawn) return std::nullopt;
  if (!request.shape) make_room_for_unit_strides(chosen, drawn->shape);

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
    choices.count = request.count > 0 ? request.count
                                      : draw_count(chosen.as<ListLength>(Factor::count), random);
    constexpr std::int64_t most_elements = 50000;
    if (choices.count > 3 && choices.count * choices.shape.product() > most_elements) {
      if (request.pinned.has(Factor::count) && choices.shape.product() > 5000) return std::nullopt;
      if (!request.pinned.has(Factor::count)) choices.count = 2;
    }
  }
  return choices;
}

std::optional<Drawn> CaseSpace::build(const CaseRequest& request, const Levels& chosen,
                                      std::uint64_t seed) const {
  Random shapes(derive_seed(seed, shaping));
  std::optional<Draw::Choices> choices = choose_call(request, chosen, shapes);
  if (!choices) return std::nullopt;
  const AxisPlace axis_place = place_of(choices->axis, choices->shape.size());
  if (op_.signature) {
    // A mask that the call may not have must not keep its keys short. One that it has gets more
    // tries.
    std::optional<Binding> binding = draw_binding(*op_.signature, request, choices->shape, domain_,
                                                  choices->dtype, seed % 4 == 0, shapes);
    if (!binding) return std::nullopt;
    choices->shape = binding->batch;
    choices->axis = std::clamp(choices->axis, 0, std::max(choices->shape.size() - 1, 0));
    choices->extents = std::move(binding->extents);
  }

  Draw draw(*choices, domain_, derive_seed(seed, arguments));
  const auto& variants =
      request.invalidity == Invalidity::variant ? op_.invalid_variants : op_.variants;
  variants[chosen[Factor::variant]].draw(draw);
  if (draw.rejected_) return std::nullopt;
  if (request.options_from) {
    Draw options_from(*choices, domain_, derive_seed(seed, lending));
    op_.variants[*request.options_from].draw(options_from);
    if (options_from.rejected_ ||
        !borrow_options(op_, options_from.drawn_.attrs, draw.drawn_.attrs, options_from.random())) {
      return std::nullopt;
    }
  }

  fit_attributes(domain_.attributes, op_, draw.drawn_.attrs, Random(derive_seed(seed, fitting)));

  Drawn drawn{std::move(draw.drawn_), chosen};
  drawn.test.op = op_.name;
  drawn.test.seed = seed >> 48U;
  drawn.test.threads =
      request.threads > 0 ? request.threads : draw_threads(Random(derive_seed(seed, threading)));
  if (request.shape || request.small || request.names_dims()) {
    drawn.features.set(Factor::shape_class, Levels::unset);
  }
  drawn.features.set(Factor::axis, axis_place);
  if (chosen[Factor::count] > static_cast<int>(ListLength::one) && choices->count == 2) {
    drawn.features.set(Factor::count, ListLength::two);
  }
  const CallContext context{op_,
                            domain_,
                            *choices,
                            draw.inputs_with_data_,
                            draw.out_shape_,
                            request.invalidity,
                            request.flush,
                            request.same_data};
  if (!complete_case(context, derive_seed(seed, dressing), drawn)) return std::nullopt;
  if (!meets(request.pinned, drawn.features)) return std::nullopt;
  if (!fits(request.invalidity, infer(op_, drawn.test).validity)) return std::nullopt;
  if (excludes(domain_, op_, drawn.test)) return std::nullopt;
  return drawn;
}

// A, B, A: B is the same call but for one feature, so that a cache keyed without it is found stale.
bool CaseSpace::add_earlier_calls(const CaseRequest& request, Levels chosen, std::uint64_t seed,
                                  Case& test) const {
  if (request.nudges) {
    std::vector<Case> earlier{test, test};
    if (!nudge_numbers(earlier[1]) || !keeps_result_shapes(op_, test, earlier[1]) ||
        infer(op_, earlier[1]).validity != Validity::valid) {
      return false;
    }
    test.before = std::move(earlier);
    return true;
  }
  CaseRequest loose = request;
  loose.pinned = {};
  Random random(derive_seed(seed, sequencing));
  if (random.chance(request.shape ? 0.6 : 0.2)) {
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
                     Factor::out_dtype, Factor::offsets, Factor::data_class});
    if (levels(factor).empty() ||
        (factor == Factor::variant && request.invalidity == Invalidity::variant))
      continue;
    const int level = chosen[factor];
    chosen.set(factor, level_by_lot(factor, levels(factor), random.bits()));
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

std::optional<Drawn> CaseSpace::draw(const CaseRequest& request, std::uint64_t seed) const {
  for (const Factor needed : {Factor::dtype, Factor::form, Factor::variant}) {
    if (levels(needed).empty()) return std::nullopt;
  }
  for (int attempt = 0; attempt < tries; ++attempt) {
    const std::uint64_t attempt_seed = derive_seed(seed, attempt);
    Random random(derive_seed(attempt_seed, choosing));
    const Levels chosen = choose(request, random);
    std::optional<Drawn> drawn = build(request, chosen, attempt_seed);
    if (drawn && (chosen.as<Execution>(Factor::execution) != Execution::sequence ||
                  add_earlier_calls(request, chosen, attempt_seed, drawn->test))) {
      return drawn;
    }
  }
  return std::nullopt;
}

}  // namespace opcert
