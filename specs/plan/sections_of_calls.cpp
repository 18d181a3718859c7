#include <opcert/specs/plan/sections.h>

#include <opcert/specs/generate/data_classes.h>
#include <opcert/specs/plan/pairs.h>

#include <algorithm>
#include <bit>
#include <set>

namespace opcert::sections {
namespace {

// Every layout for one operand alone, and for all at once, which is what fast paths look for.
CaseGrid layout_uses(const CaseGrid& call) {
  using enum LayoutClass;
  const CaseGrid first = call.each_but_plain(Factor::first_layout);
  const CaseGrid inputs = first.preferring(Factor::other_layout, like_first);
  const CaseGrid out = call.each_but_plain(Factor::out_layout).where([](const CaseRequest& row) {
    return row.pinned.as<LayoutClass>(Factor::out_layout) != like_first;
  });
  // A path for one order of the dims may forget to ask whether each operand is dense.
  const CaseGrid ordered = call.each(Factor::first_layout, {transposed, channels_last});
  const auto sliced = [](const CaseGrid& grid, Factor operand) {
    return grid.when(grid.offers(operand, like_first)).asking(operand, {like_first_sliced});
  };
  return call.each(Factor::first_layout) + inputs + inputs.with(Factor::out_layout, like_first) +
         out + sliced(ordered, Factor::other_layout) +
         sliced(ordered.preferring(Factor::other_layout, like_first), Factor::out_layout);
}

// Every pattern of dims of extent 1, which kernels drop or merge before they choose a path.
CaseGrid unit_dim_patterns(const CaseGrid& plain, int rank, bool few) {
  const int patterns = 1 << rank;
  const int count = patterns <= 32 ? patterns : few ? 4 : 16;
  const CaseGrid shaped = plain.set(&CaseRequest::plain_share, 0.8)
                              .on({Dims::filled(rank, 1)}, few ? Axes::any : Axes::each)
                              .times(count);
  return shaped.where([](const CaseRequest& row) { return row.turn > 0; })
      .changed([&](CaseRequest& row, Random& random) {
        const int pattern = count == patterns ? row.turn : random.below(patterns);
        Dims shape = Dims::filled(rank, 1);
        for (int dim = 0; dim < rank; ++dim) {
          if ((pattern >> dim & 1) == 0) shape[dim] = random.between(2, rank > 5 ? 3 : 5);
        }
        row.shape = shape;
        if (few) row.axis = random.below(rank);
      });
}

// With named dims, it is the variant that gives an input its rank.
CaseGrid each_rank_of_inputs(const CaseGrid& call) {
  const CaseGrid tried = call.when(call.op().signature != nullptr)
                             .each(Factor::variant)
                             .on({{2}, {2, 2}, {2, 2, 2}, {2, 2, 2, 2}, {2, 2, 2, 2, 2}})
                             .times(12);
  std::set<std::pair<int, int>> seen;
  return tried.where([&](const CaseRequest& row) {
    const std::optional<Drawn> drawn = call.drawn(row);
    bool is_new = false;
    for (int i = 0; drawn && i < std::ssize(drawn->test.inputs); ++i) {
      const Dims& shape = drawn->test.inputs[i].shape();
      if (shape.product() > 0 && seen.emplace(i, shape.size()).second) is_new = true;
    }
    return is_new;
  });
}

}  // namespace

CaseGrid features(const CaseGrid& plain, bool /*few*/) {
  // A kernel may keep the number of threads of its first call, which must not be one.
  const CaseGrid first = plain.set(&CaseRequest::threads, usual_threads);
  CaseGrid grid = plain.when(false);
  for (int factor = 0; factor < factor_count; ++factor)
    grid += first.each(static_cast<Factor>(factor));
  return grid;
}

// Empty tensors stay out, since PyTorch skips many checks for them.
CaseGrid invalid(const CaseGrid& plain, bool /*few*/) {
  using enum ShapeClass;
  const OpSpec& op = plain.op();
  // A domain of high ranks alone needs geometries that name no rank.
  const bool low = plain.nearest_rank(1) <= 3;
  const auto everywhere = [&](const CaseGrid& grid, Invalidity invalidity) {
    const CaseGrid wrong = grid.set(&CaseRequest::invalidity, invalidity).each(Factor::form);
    return low ? wrong.each(Factor::shape_class, {rank2, rank1, rank3})
               : wrong.each(Factor::shape_class, {medium_axis, unit_axis, square});
  };
  CaseGrid grid = plain.when(false);
  for (int variant = 0; variant < std::ssize(op.invalid_variants); ++variant) {
    const CaseGrid call = plain.asking(Factor::variant, {variant});
    grid += everywhere(op.has_axis ? call + call.each(Factor::spelling) : call.times(3),
                       Invalidity::variant);
    // A kernel may check its arguments only after it has chosen a path by dtype.
    grid += call.set(&CaseRequest::invalidity, Invalidity::variant)
                .preferring(Factor::shape_class, low ? rank2 : medium_axis)
                .each(Factor::dtype);
  }
  for (const DType dtype : (op.refused_dtypes & plain.space().domain().dtypes).list()) {
    grid += everywhere(plain.usual().asking(Factor::dtype, {dtype}), Invalidity::refused_dtype);
  }
  const CaseGrid outs = plain.when(plain.offers(Factor::form, CallForm::out));
  const CaseGrid typed = outs.usual().each(Factor::dtype);
  grid += everywhere(typed.when(op.out_dtype != OutDType::any), Invalidity::out_dtype);
  grid += everywhere(typed.when(op.out_aliasing == OutAliasing::invalid), Invalidity::out_overlap);
  // `out` may also contradict a dtype that an attribute asks for.
  const bool asks = std::ranges::count(op.params, ParamType::dtype, &Param::type) > 0;
  grid += everywhere(outs.when(asks).each(Factor::variant), Invalidity::out_dtype);
  return grid.when(plain.space().domain().invalid_calls);
}

CaseGrid calls(const CaseGrid& plain, bool /*few*/) {
  return plain.set(&CaseRequest::invalidity, Invalidity::any_validity)
      .each(Factor::variant)
      .each(Factor::dtype)
      .each(Factor::form)
      .preferring(Factor::shape_class, plain.offers(Factor::shape_class, ShapeClass::rank2)
                                           ? ShapeClass::rank2
                                           : ShapeClass::square);
}

// Each variant also gets options of each other one, such as a scale with a broadcast operand.
CaseGrid options(const CaseGrid& plain, bool few) {
  CaseGrid grid = plain.when(false);
  if (std::ranges::none_of(plain.op().params, is_option)) return grid;
  // Those of an op without inputs make its shape, which could then have any size.
  if (std::ranges::none_of(plain.op().params, &Param::is_input)) return grid;
  for (const int lender : plain.space().levels(Factor::variant)) {
    grid +=
        plain.each(Factor::variant)
            .where([&](const CaseRequest& row) { return row.pinned[Factor::variant] != lender; })
            .set(&CaseRequest::options_from, lender);
  }
  return few ? grid.sized({{3, 5, 7}}).times(4) : grid.sized({{16, 32, 48}}).times(3);
}

CaseGrid lists(const CaseGrid& plain, bool few) {
  CaseGrid grid = plain.when(false);
  if (plain.space().levels(Factor::count).empty()) return grid;
  for (int count = few ? 1 : 66; count <= (few ? 65 : 4097); ++count) {
    const auto near = [&](int step) { return std::has_single_bit(0U + count + step); };
    if (count > 10 && !near(-1) && (count > 300 || (!near(0) && !near(1)))) continue;
    const CaseGrid counted =
        plain.set(&CaseRequest::count, count).each(&CaseRequest::plain_share, {1.0, 0.5}).times(2);
    grid +=
        count > 70 ? counted.sized({{2, 3}}).with(Factor::execution, Execution::plain) : counted;
  }
  // More than one launch takes, in the layouts that have paths of their own.
  const CaseGrid batched = plain.set(&CaseRequest::count, few ? 66 : 131).each(Factor::variant);
  return grid +
         batched.each(Factor::offsets, {Offsets::none, Offsets::first, Offsets::other})
             .on({{16}, {2, 16}}, Axes::each) +
         batched.each(Factor::first_layout, {LayoutClass::channels_last, LayoutClass::transposed})
             .with(Factor::other_layout, LayoutClass::like_first)
             .on({{2, 3, 2, 4}}, Axes::each);
}

CaseGrid layouts(const CaseGrid& plain, bool few) {
  if (few) {
    return layout_uses(plain.usual().preferring(Factor::spelling, 0))
        .on({{3, 5}, {2, 5, 3, 4}}, Axes::each);
  }
  // The last three have vector bodies, and tiles with ragged edges.
  return layout_uses(plain).on(
      {{3, 5}, {4, 2, 3}, {2, 5, 3, 4}, {2, 8, 3, 16}, {35, 67}, {2, 65, 33}}, Axes::each);
}

CaseGrid unit_dims(const CaseGrid& plain, bool few) {
  CaseGrid grid = plain.when(false);
  for (int rank = 2; rank <= max_rank; ++rank) grid += unit_dim_patterns(plain, rank, few);
  // Strides on an axis of extent 1 mean nothing, yet kernels step and divide by them. In a list of
  // one it stays so in the result.
  const bool has_list = !plain.space().levels(Factor::count).empty();
  const CaseGrid call = plain.when(few && (plain.op().has_axis || has_list))
                            .usual()
                            .tuned()
                            .set(&CaseRequest::count, 1);
  const CaseGrid strided = call.with(Factor::first_layout, LayoutClass::unit_dim_strides) +
                           call.with(Factor::out_layout, LayoutClass::unit_dim_strides);
  for (const Dims& shape : {Dims{1, 1}, Dims{3, 1}, Dims{1, 3}, Dims{2, 1, 3}}) {
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) grid += strided.on({shape}).set(&CaseRequest::axis, axis).times(3);
    }
  }
  return grid;
}

// On enough elements to hold the values that matter, which a packed pair may lack.
CaseGrid values(const CaseGrid& plain, bool few) {
  const OpSpec& op = plain.op();
  const CaseGrid typed = plain.each(Factor::dtype);
  const CaseGrid data =
      (few ? typed.usual() : typed.each(Factor::variant)).each(Factor::data_class);
  CaseGrid grid = data.changed([&](CaseRequest& row, Random& /*random*/) {
    // Two inputs have 256 pairs of special values.
    const bool pairs = row.pinned.as<DataClass>(Factor::data_class) == DataClass::all_special;
    plain.set_size(row, {pairs && op.promotes ? 32 : 4, 67});
  });
  // For an op that rounds, a tie in one dtype and variant is too common to leave to luck.
  grid += typed.when(op.tie_unit != nullptr)
              .each(Factor::variant)
              .each(Factor::form)
              .with(Factor::data_class, DataClass::ties)
              .sized({{4, 67}});
  if (few || !admits(op, plain.space().domain(), DataClass::all_bits)) return grid;
  for (const int dtype : plain.space().levels(Factor::dtype)) {
    const int size = size_of(static_cast<DType>(dtype));
    const CaseGrid bits = plain.when(size <= 2 && static_cast<DType>(dtype) != boolean)
                              .with(Factor::dtype, dtype)
                              .asking(Factor::data_class, {DataClass::all_bits})
                              .sized({{size == 1 ? 2 : 512, 128}});
    grid += bits.each(Factor::variant) + bits.usual().each_but_plain(Factor::out_dtype);
  }
  return grid;
}

// A running result starts from such a value, and what starts with it, such as a position or a
// count, is wrong only if nothing replaces it.
CaseGrid extremes(const CaseGrid& plain, bool few) {
  using enum DataClass;
  const CaseGrid call = plain.when(plain.op().accumulates || plain.op().orders)
                            .each(Factor::variant)
                            .set(&CaseRequest::same_data, true)
                            .sized({{3, 6, 7}});
  const CaseGrid typed = few ? call.any_tuned() : call.each(Factor::dtype);
  const CaseGrid all = typed.each(Factor::data_class, {minus_infinity, infinity, nan, minus_zero}) +
                       typed.with(Factor::data_class, limit).times(3);
  return all.with(Factor::position, Position::everywhere);
}

CaseGrid casts(const CaseGrid& plain, bool few) {
  using enum DataClass;
  CaseGrid grid = plain.when(false);
  for (const Factor second : {Factor::other_dtype, Factor::out_dtype}) {
    const CaseGrid pairs = plain.each(Factor::dtype).each_other(second).sized({{3, 67}});
    // Another variant may broadcast an input, which then has too few values for every edge.
    const CaseGrid edges = pairs.usual().each(Factor::data_class, {cast_edges, all_special});
    if (!few) {
      grid += edges + pairs.each(Factor::data_class, {friendly, big_integers, cast_edges,
                                                      all_special, wide, few_values, bool_bytes});
      continue;
    }
    grid += edges.where([&](const CaseRequest& row) {
      return is_floating(row.pinned.as<DType>(Factor::dtype)) &&
             is_floating(static_cast<DType>(row.pinned[second] - 1));
    });
    // Only an op that casts to any `out` hands an integer type's largest values on as they are.
    grid += pairs.when(second == Factor::other_dtype || plain.op().out_dtype == OutDType::any)
                .usual()
                .with(Factor::data_class, big_integers)
                .where([](const CaseRequest& row) {
                  return is_integer(row.pinned.as<DType>(Factor::dtype));
                });
  }
  return grid;
}

// A pair may have slack before its guard page, in which a read of one element too many goes unseen.
CaseGrid guards(const CaseGrid& plain, bool few) {
  const CaseGrid end =
      plain.usual().with(Factor::execution, Execution::edge_end).set(&CaseRequest::flush, true);
  if (!few) {
    return end.each(Factor::axis) + end.each(Factor::other_dtype) + end.each(Factor::first_layout) +
           end.each(Factor::other_layout);
  }
  CaseGrid grid = end.each(Factor::shape_class).where([](const CaseRequest& row) {
    return !is_long(row.pinned.as<ShapeClass>(Factor::shape_class));
  });
  grid += end.each(Factor::dtype) + end.each(Factor::form) + end.each(Factor::variant) +
          end.each(Factor::count);
  const CaseGrid start = plain.usual().with(Factor::execution, Execution::edge_start);
  for (int rank = 0; rank <= max_rank; ++rank) grid += (start + end).on({Dims::filled(rank, 2)});
  return grid + each_rank_of_inputs(start) + each_rank_of_inputs(end);
}

}  // namespace opcert::sections
