// The choice of a path and its geometry, as functions of the layouts alone.
#include <gtest/gtest.h>
#include <opcert/kernels/core/indexer.h>
#include <opcert/kernels/movement/plans.h>
#include <opcert/kernels/rows/plan.h>
#include <opcert/specs/layout.h>

#include <vector>

namespace opcert::kernels {
namespace {

// At an aligned address that is never read.
View view(const Layout& layout, DType dtype = f32) {
  const std::intptr_t address = (std::intptr_t{1} << 40) + layout.offset * size_of(dtype);
  return {reinterpret_cast<char*>(address), dtype, layout.shape, layout.strides};
}

Loop loop_of(const std::vector<Layout>& layouts, DType dtype = f32) {
  std::vector<View> views;
  views.reserve(layouts.size());
  for (const Layout& layout : layouts) views.push_back(view(layout, dtype));
  return Loop::over(views);
}

Layout rows(const Dims& shape) { return Layout::row_major(shape); }
Layout columns(const Dims& shape) { return Layout::column_major(shape); }

TEST(Loop, MergesWhatEveryOperandAllows) {
  EXPECT_EQ(loop_of({columns({2, 1, 3, 4}), columns({2, 1, 3, 4})}).shape, Dims{24});
  EXPECT_EQ(loop_of({rows({}), rows({})}).shape, Dims{1});
  const Loop loop = loop_of({rows({2, 3, 4}), rows({2, 3, 4}).padded(2, 1)});
  EXPECT_EQ(loop.shape, (Dims{4, 6}));
  EXPECT_EQ(loop.strides[1], (Dims{1, 5}));
}

TEST(Loop, TurnsTheOutputForward) {
  const Loop loop = loop_of({rows({5}).flipped(0), rows({5})});
  EXPECT_EQ(loop.strides[0], Dims{1});
  EXPECT_EQ(loop.strides[1], Dims{-1});
  EXPECT_EQ(loop.data[1] - loop.data[0], 16);
}

TEST(Divider, AgreesWithDivisionAtTheEdges) {
  for (const unsigned divisor : {1U, 2U, 3U, 7U, 405U, 65536U, 65537U, 0x40000001U, 0x7FFFFFFFU}) {
    const unsigned last_multiple = 0x7FFFFFFFU / divisor * divisor;
    for (const unsigned n :
         {0U, divisor - 1, divisor, last_multiple - 1, last_multiple, 0x7FFFFFFFU}) {
      unsigned quotient = n;
      EXPECT_EQ(split(quotient, Divider::by(divisor)), static_cast<int>(n % divisor));
      EXPECT_EQ(quotient, n / divisor);
    }
  }
}

TEST(Path, IsTiledOnlyWhereBothSidesFillATile) {
  EXPECT_EQ(choose_path(loop_of({rows({16, 16}), columns({16, 16})})), Path::tiled);
  EXPECT_EQ(choose_path(loop_of({rows({15, 99}), columns({15, 99})})), Path::rows);
  EXPECT_EQ(choose_path(loop_of({rows({99, 15}), columns({99, 15})})), Path::rows);
  EXPECT_EQ(choose_path(loop_of({columns({99, 99}), columns({99, 99})})), Path::rows);
  EXPECT_EQ(choose_path(loop_of({rows({99, 99}), rows({99, 99}).broadcast(0)})), Path::rows);
  EXPECT_EQ(choose_path(loop_of({rows({99, 99}), rows({99, 99}).broadcast(1)})), Path::rows);
}

TEST(Path, IsGeneralPast32Bits) {
  const Layout many = rows({1 << 16, 1 << 15});
  EXPECT_EQ(choose_path(loop_of({many, many})), Path::general);
  EXPECT_EQ(choose_path(loop_of({rows({3}), Layout::strided({3}, {1 << 30})})), Path::general);
  EXPECT_EQ(choose_path(loop_of({rows({3}), Layout::strided({3}, {-(1 << 30)})})), Path::general);
  EXPECT_EQ(choose_path(loop_of({rows({2}), Layout::strided({2}, {1 << 30})})), Path::rows);
}

TEST(Tiling, PeelsOnlyLongRowsThatStartOffAVector) {
  const auto tiling = [](const Layout& out) {
    return Tiling::of(loop_of({out, rows(out.shape).padded(1, 1)}, f16));
  };
  EXPECT_EQ(tiling(rows({3, 40})).peel, 0U);
  EXPECT_EQ(tiling(rows({3, 40})).total, 15U);
  EXPECT_EQ(tiling(rows({3, 40}).shifted(1)).peel, 7U);
  EXPECT_EQ(tiling(rows({3, 41})).total, 18U);
  EXPECT_EQ(tiling(rows({3, 9})).peel, 0U);
}

TEST(Tiling, CountsTheRunsThatAreVectorsInEveryOperand) {
  EXPECT_EQ(Tiling::of(loop_of({rows({3, 41}), rows({3, 41})})).vector_runs, 30);
  EXPECT_EQ(Tiling::of(loop_of({rows({3, 40}), rows({3, 40}).broadcast(0)})).vector_runs, 10);
  EXPECT_EQ(Tiling::of(loop_of({rows({3, 41}), rows({3, 41}).broadcast(0)})).vector_runs, 0);
  EXPECT_EQ(Tiling::of(loop_of({rows({40}), rows({40}).shifted(1)})).vector_runs, 0);
}

TEST(Tiling, StagesAtMostTwoTransposedInputs) {
  const Layout straight = rows({64, 68});
  const Layout turned = columns({64, 68});
  const Tiling one = Tiling::of(loop_of({straight, straight.shifted(1), turned}));
  EXPECT_EQ(one.staged, 0b100U);
  EXPECT_EQ(one.aligned, 0b101U);
  EXPECT_EQ(one.total, 2U);
  const Tiling three = Tiling::of(loop_of({straight, turned, turned, turned}));
  EXPECT_EQ(three.staged, 0b110U);
  EXPECT_EQ(three.shared_bytes, 2U * 64 * 65 * 4);
}

TEST(Tiling, ShearsWhereTheOutputsRowsStartOffAVector) {
  const auto tiling = [](const Dims& shape, DType dtype) {
    return Tiling::of(loop_of({rows(shape), columns(shape)}, dtype));
  };
  EXPECT_EQ(tiling({33, 112}, f32).shear, 0);
  EXPECT_EQ(tiling({33, 63}, f32).shear, 0);
  EXPECT_EQ(tiling({33, 105}, f32).shear, 8);
  // Two tiles cover 112 columns, of which 7 may lie before a row's start.
  EXPECT_EQ(tiling({33, 105}, f32).total, 2U);
  EXPECT_EQ(tiling({33, 106}, f32).total, 3U);
}

RowPlan row_plan(const Layout& input, int dim, DType dtype = f32) {
  return RowPlan::of({view(input, dtype), view(rows(input.shape), dtype)}, 1U << dim, true);
}

TEST(RowPlan, TakesAFastPathWhateverTheAlignment) {
  EXPECT_EQ(row_plan(rows({5, 33}).shifted(1), 1, f16).path(RowWork::scan), RowPath::lanes);
  EXPECT_EQ(row_plan(rows({33, 17}).shifted(1), 0, f16).path(RowWork::scan), RowPath::columns);
  EXPECT_EQ(row_plan(rows({5, 31}), 1).path(RowWork::scan), RowPath::general);
  EXPECT_EQ(row_plan(rows({5, 64}), 1, f64).path(RowWork::scan), RowPath::general);
  // Only a reduction does not care how its result lies.
  EXPECT_EQ(row_plan(columns({64, 64}), 0).path(RowWork::reduce), RowPath::lanes);
  EXPECT_EQ(row_plan(columns({64, 64}), 0).path(RowWork::scan), RowPath::general);
}

TEST(RowPlan, CutsRowsOnlyWhereTheyAreTooFewOrTooLongToHold) {
  const auto parts = [](const Dims& shape, int dim, RowWork work) {
    const RowPlan plan = row_plan(rows(shape), dim);
    return plan.split(plan.path(work), work, 132).parts;
  };
  for (const RowWork work : {RowWork::reduce, RowWork::scan}) {
    EXPECT_EQ(parts({8192, 8192}, 1, work), 1);
    EXPECT_EQ(parts({8192, 8192}, 0, work), 1);
    EXPECT_GT(parts({2, 1 << 24}, 1, work), 132);
    EXPECT_GT(parts({1 << 24, 16}, 0, work), 132);
  }
  EXPECT_EQ(parts({2, 32771}, 1, RowWork::rescale), 1);
  EXPECT_EQ(parts({2, 32772}, 1, RowWork::rescale), 5);
}

TEST(RowPlan, LeavesToTheGeneralPathWhatAGridCannotHold) {
  EXPECT_EQ(row_plan(rows({1 << 28}), 0).path(RowWork::rescale), RowPath::lanes);
  EXPECT_EQ(row_plan(rows({1 << 29}), 0).path(RowWork::rescale), RowPath::general);
  EXPECT_EQ(row_plan(rows({1 << 29}), 0).path(RowWork::reduce), RowPath::lanes);
}

TEST(ShiftPlan, MergesUnshiftedInnerDims) {
  const View x = view(rows({4, 5, 6}));
  const ShiftPlan plan = ShiftPlan::of(x, x, {{0, 2, 0}});
  EXPECT_EQ(plan.loop.shape, (Dims{30, 4}));
  EXPECT_EQ(plan.shifts.dims, (Dims{12, 0}));
  EXPECT_EQ(plan.path, Path::rows);
}

TEST(ShiftPlan, RollsAFlattenedTensorQuicklyOnlyIfItIsOneRow) {
  const View out = view(rows({20, 30}));
  const View turned = view(columns({20, 30}));
  EXPECT_EQ(ShiftPlan::of(out, out, {{0, 0}, 7}).shifts.dims, Dims{7});
  EXPECT_EQ(ShiftPlan::of(out, out, {{0, 0}, 7}).path, Path::rows);
  EXPECT_EQ(ShiftPlan::of(out, turned, {{0, 0}, 7}).path, Path::general);
  EXPECT_EQ(ShiftPlan::of(out, turned, {{1, 1}}).path, Path::tiled);
}

TEST(Interleave, TakesNarrowPartsOfOneDtype) {
  const auto takes = [](const Layout& out, const View& part) {
    return Interleave::of(view(out), std::vector{part, part}, 1).has_value();
  };
  EXPECT_TRUE(takes(rows({9, 2}), view(rows({9, 1}))));
  EXPECT_TRUE(takes(rows({9, 8}), view(columns({9, 4}))));
  EXPECT_FALSE(takes(rows({9, 10}), view(rows({9, 5}))));
  EXPECT_FALSE(takes(rows({9, 2}), view(rows({9, 1}), f16)));
  EXPECT_FALSE(takes(columns({9, 2}), view(rows({9, 1}))));
}

TEST(View, SharesMemoryOnlyWhereElementsMeet) {
  const Layout even = rows({4}).stepped(0, 2);
  EXPECT_FALSE(share_memory(view(even), view(even.shifted(1))));
  EXPECT_TRUE(share_memory(view(even), view(even.shifted(6))));
  EXPECT_FALSE(share_memory(view(even), view(rows({0}))));
  EXPECT_TRUE(share_memory(view(rows({2}), f64), view(rows({1}).shifted(3), f32)));
}

}  // namespace
}  // namespace opcert::kernels
