#include <opcert/specs/plan/sections.h>

#include <opcert/specs/generate/layout_classes.h>
#include <opcert/specs/plan/size_classes.h>

#include <algorithm>

namespace opcert::sections {
namespace {

using enum Body;

constexpr std::size_t quick_fast_paths = 600;

// The views that kernels take without a copy, and so have paths for.
CaseGrid each_view(const CaseGrid& grid, Factor operand, bool plain_too = true) {
  using enum LayoutClass;
  CaseGrid views = grid.when(false);
  for (const LayoutClass view : {contiguous, padded_odd, padded_aligned, stepped_outer,
                                 permuted_outer, transposed, transposed_padded, transposed_stepped,
                                 channels_last, stepped_inner, broadcast_inner, broadcast_outer}) {
    if (grid.space().levels(operand).empty() || !admits(grid.space().domain(), view) ||
        (view == contiguous && !plain_too) ||
        (operand == Factor::out_layout && !is_writable(view))) {
      continue;
    }
    views += grid.asking(operand, {view});
  }
  return views;
}

CaseGrid on_some_body(const CaseGrid& grid) {
  return on_any(grid, {whole_row, whole_row, has_rows(grid.op()) ? column : ragged_row, ragged_row,
                       whole_tile, ragged_tile});
}

CaseGrid with_tuned_second(const CaseGrid& grid, Factor second) {
  const std::vector<int> tuned = grid.tuned_dtypes();
  return grid.each_other(second).where([&](const CaseRequest& row) {
    return std::ranges::count(tuned, row.pinned[second] - 1) > 0;
  });
}

CaseGrid paths_by_dtype(const CaseGrid& call) {
  const CaseGrid tuned = call.tuned();
  const CaseGrid shared = tuned.each_but_plain(Factor::sharing);
  return on_each(call.each(Factor::dtype), {whole_row, ragged_row, ragged_tile, model}) +
         (has_rows(call.op())
              ? on_each(tuned, {whole_tile, model, column, model, model, whole_tile, ragged_tile})
              : on_each(tuned, {whole_tile, model})) +
         on_each(with_tuned_second(tuned, Factor::other_dtype) +
                     with_tuned_second(tuned, Factor::out_dtype),
                 {whole_row}) +
         on_some_body(shared) + on_each(shared.with(Factor::data_class, DataClass::large), {model});
}

CaseGrid paths_by_operand(const CaseGrid& call) {
  const OpSpec& op = call.op();
  CaseGrid grid = on_each(call.each_but_plain(Factor::offsets).any_tuned(0.75), {whole_row});
  for (const Factor operand : {Factor::first_layout, Factor::other_layout}) {
    const CaseGrid viewing = each_view(call, operand, false).any_tuned(0.75);
    grid += on_some_body(viewing) + on_each(viewing.when(!op.elementwise), {whole_tile, model});
    grid += on_each(call.with(operand, LayoutClass::transposed).any_tuned(0.75),
                    {ragged_tile, whole_tile});
  }
  // An index that is expanded along the last dim moves whole rows.
  const bool has_index =
      op.has_axis && std::ranges::count(op.params, Role::index, &Param::role) > 0;
  return grid + call.when(has_index)
                    .tuned()
                    .with(Factor::other_layout, LayoutClass::broadcast_inner)
                    .on({{23, 64}, {2, 7, 32}})
                    .changed([](CaseRequest& row, Random& /*random*/) { --row.axis; });
}

CaseGrid paths_by_data(const CaseGrid& plain) {
  const CaseGrid data = plain.each(Factor::dtype).each(Factor::data_class);
  // Lanes past the end are filled with a value, which only some data shows to be wrong.
  const bool fills = plain.op().accumulates || plain.op().orders;
  return on_some_body(plain.each(Factor::variant).each(Factor::data_class)) +
         (fills ? on_each(data, {whole_row, ragged_row, column, ragged_tile})
                : on_each(data, {whole_row}));
}

CaseGrid paths_by_layout(const CaseGrid& plain) {
  const OpSpec& op = plain.op();
  const CaseGrid first = each_view(plain, Factor::first_layout);
  CaseGrid grid =
      on_any(first.each(Factor::dtype),
             {whole_row, whole_row, whole_tile, ragged_tile, model, model}) +
      on_each(first.tuned(), {whole_row, model}) +
      on_each(with_tuned_second(first.when(op.out_dtype == OutDType::any).usual().tuned(),
                                Factor::out_dtype),
              {whole_tile});
  for (const Factor second : {Factor::other_layout, Factor::out_layout}) {
    // With named dims a tile may lie in any operand, so each pair has more turns.
    const CaseGrid both = each_view(first, second).times(op.signature ? 3 : 1).any_tuned(0.75);
    grid += on_any(both, {whole_tile, whole_tile, ragged_tile}) +
            on_each(both.when(!op.elementwise), {whole_row});
  }
  return grid;
}

// Every data class, at every position.
CaseGrid each_data(const CaseGrid& grid) {
  const CaseGrid data = grid.each(Factor::data_class);
  const auto is_placed = [](const CaseRequest& row) {
    return has_position(row.pinned.as<DataClass>(Factor::data_class));
  };
  return data.where(std::not_fn(is_placed)) + data.where(is_placed).each(Factor::position);
}

// A mean far from zero, on which a variance that cancels is lost. What is left of that is as often
// too high, which the bound cannot tell; so there are several rows, and more than one mean.
CaseGrid far_means(const CaseGrid& plain, bool few) {
  const bool applies =
      std::ranges::count(plain.op().params, RevealingData::peaks, &Param::revealing) > 0;
  const CaseGrid far = plain.when(applies)
                           .with(Factor::dtype, f32)
                           .asking(Factor::data_class, {DataClass::far_mean});
  CaseGrid grid = far.when(false);
  const auto add = [&](const CaseGrid& call, std::int64_t length) {
    grid += call.sized({{4, length}}).times(few && length > 20000 ? 1 : 2);
    grid += call.when(!few && plain.op().has_axis).on({{length, 4}}).set(&CaseRequest::axis, 0);
  };
  add(far.each(Factor::variant), few ? 8192 : 17001);
  for (const std::int64_t length :
       few ? Dims{2051, 4096, 16411, 65552} : Dims{3072, 5120, 8209, 12288, 32768, 40009, 70001}) {
    add(far.usual(), length);
  }
  return grid;
}

// Along the last dim and the one before it.
CaseGrid in_both_directions(const CaseGrid& grid, const Dims& extents) {
  const CaseGrid last = grid.revealing().sized({extents});
  return last.when(grid.op().has_axis).changed([](CaseRequest& row, Random& /*random*/) {
    row.axis = std::max(row.axis - 1, 0);
  }) + last;
}

}  // namespace

// A cache may be keyed by a number as it prints, or by a shape that only a fast path sees.
CaseGrid sequences(const CaseGrid& plain, bool /*few*/) {
  const CaseGrid again = plain.with(Factor::execution, Execution::sequence);
  return again.set(&CaseRequest::nudges, true)
             .each(Factor::variant)
             .each(Factor::dtype, {f32, f64})
             .sized({{3, 7}}) +
         on_each(again.times(4).any_tuned(0.75), {whole_row, whole_tile, whole_tile});
}

// The pairs of features by which kernels choose a path, or that a path forgets.
CaseGrid fast_paths(const CaseGrid& plain, bool few) {
  const CaseGrid call = plain.each(Factor::variant);
  const CaseGrid grid = (paths_by_dtype(call) + paths_by_operand(call) + paths_by_data(plain) +
                         paths_by_layout(plain))
                            .shuffled();
  return few ? grid.first(quick_fast_paths) : grid;
}

// Hard values on rows that a kernel takes in blocks and joins.
CaseGrid long_rows(const CaseGrid& plain, bool few) {
  using enum DataClass;
  const OpSpec& op = plain.op();
  // Along its axis, any other op moves values without looking at them.
  const CaseGrid looking = plain.when(op.accumulates || op.orders);
  const auto about = [](const CaseGrid& grid, std::int64_t length) {
    return with_length(grid, length, length + length / 8);
  };
  const CaseGrid usual = each_data(looking.usual());
  if (few) return about(usual, 4200) + far_means(plain, true);

  const CaseGrid variants = looking.each(Factor::variant);
  const CaseGrid tuned =
      variants.each(Factor::data_class, {negative, positive, clustered, sorted, some_special})
          .any_tuned()
          .changed([&](CaseRequest& row, Random& random) {
            plain.set_size(row, {33000 + random.below(999)});
          });
  // A count that wraps to zero.
  const CaseGrid level = looking.usual().each(Factor::dtype).with(Factor::data_class, constant);
  return about(usual, 300) + about(each_data(looking.each(Factor::dtype)), 4200) +
         about(variants.each(Factor::data_class), 4200) + about(usual, 33000) + tuned +
         level.sized({{256}, {65536}}) + level.on({{256, 2}}).set(&CaseRequest::axis, 0) +
         plain.usual()
             .narrowest_and_widest_tuned()
             .each(Factor::data_class, {wide, large, some_special})
             .sized({{65600}}) +
         far_means(plain, false);
}

// As split reductions and persistent kernels need; and large transposes.
CaseGrid many_rows(const CaseGrid& plain, bool few) {
  const CaseGrid usual = plain.usual();
  const CaseGrid rows = usual.when(has_rows(plain.op()));
  if (few) {
    return (in_both_directions(rows, {261, 1035}) + in_both_directions(rows, {2, 263, 70}) +
            rows.revealing().sized({{2, 8200}, {2, 12300}, {2, 16400}, {2, 70001}}))
        .any_tuned();
  }
  const CaseGrid ends = rows.narrowest_and_widest_tuned();
  const CaseGrid turned = usual.when(plain.offers(Factor::first_layout, LayoutClass::transposed));
  return in_both_directions(ends, {1035, 264}) + in_both_directions(ends, {4099, 40}) +
         in_both_directions(rows, {531, 1040}).any_tuned() +
         turned.narrowest_and_widest_tuned()
             .revealing()
             .with(Factor::first_layout, LayoutClass::transposed)
             .sized({{520, 264}}) +
         turned.when(!plain.op().elementwise)
             .widest_tuned()
             .revealing()
             .asking(Factor::first_layout, {LayoutClass::transposed_padded})
             .sized({{1024, 1040}});
}

}  // namespace opcert::sections
