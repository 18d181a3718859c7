// The host backend through its C interface, the custom-data launch and the pointwise engine.
// Conformance plans cover the ops' values; this covers what they cannot reach or do not pin down.
#include <gtest/gtest.h>
#include <opcert/kernels/builtin.h>
#include <opcert/kernels/pointwise/engine.h>
#include <sys/mman.h>

#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/direct_call.h"

namespace opcert::kernels {
namespace {

using test::DirectCall;
using test::Operand;
using Floats = std::vector<float>;
using Bytes = std::vector<std::uint8_t>;

const opcert_backend& backend() { return *host_builtin().backend; }

template <class T>
Operand dense(std::vector<T>& values, DType dtype, const Dims& shape) {
  return {values.data(), dtype, Layout::row_major(shape)};
}

template <class T>
Operand dense(std::vector<T>& values, DType dtype) {
  return dense(values, dtype, {std::ssize(values)});
}

template <class To, class From>
std::vector<To> cast(std::vector<From> values, DType from, DType to) {
  std::vector<To> out(values.size());
  EXPECT_EQ(DirectCall("copy", {dense(values, from)}, dense(out, to)).run(backend()), OPCERT_OK);
  return out;
}

std::string refusal(DirectCall& call) {
  EXPECT_EQ(call.run(backend()), OPCERT_REFUSED);
  return call.message;
}

TEST(HostBackend, CastsAsPyTorchDoes) {
  EXPECT_EQ((cast<float>(Bytes{0, 1, 2, 255}, boolean, f32)), (Floats{0, 1, 1, 1}));
  EXPECT_EQ((cast<std::uint8_t>(Floats{0.25, -0.0, NAN}, f32, boolean)), (Bytes{1, 0, 1}));
  EXPECT_EQ((cast<std::uint8_t>(std::vector{-1, 300}, i32, u8)), (Bytes{255, 44}));
  // Through f64 this would land on a tie, and go down.
  const std::vector<std::int64_t> past_a_tie{(1LL << 60) + (1LL << 36) + 1};
  EXPECT_EQ(cast<float>(past_a_tie, i64, f32), Floats{0x1p60F + 0x1p37F});
  const std::vector<Complex<float>> complex{{0, 1}, {2, 3}, {0, 0}};
  EXPECT_EQ(cast<float>(complex, c64, f32), (Floats{0, 2, 0}));
  EXPECT_EQ(cast<std::uint8_t>(complex, c64, boolean), (Bytes{1, 1, 0}));
}

TEST(HostBackend, SaturatesWhereACastIsUndefined) {
  EXPECT_EQ(cast<std::int64_t>(Floats{1e30F, -INFINITY, NAN}, f32, i64),
            (std::vector<std::int64_t>{INT64_MAX, INT64_MIN, 0}));
}

TEST(HostBackend, KeepsTheBitsOfASignallingNan) {
  const std::vector<std::uint32_t> bits{0x7F800001, 0xFFA00002};
  EXPECT_EQ(cast<std::uint32_t>(bits, f32, f32), bits);
}

TEST(HostBackend, SaysWhyItRefuses) {
  Floats x(6);
  Floats y(6);
  std::vector<int> integers(6);
  DirectCall shapes("cat", {dense(x, f32, {2, 3}), dense(x, f32, {3, 2})}, dense(y, f32));
  EXPECT_EQ(refusal(shapes), "cat: shapes [2,3] and [3,2] do not match");
  DirectCall overlap("cat", {dense(x, f32)}, dense(x, f32));
  EXPECT_EQ(refusal(overlap), "cat: out overlaps an input");
  DirectCall narrowing("hstack", {dense(x, f32)}, dense(integers, i32));
  EXPECT_EQ(refusal(narrowing), "hstack: a result of dtype f32 cannot go to an out of i32");
  DirectCall roll("roll", {dense(x, f32)}, dense(y, f32));
  EXPECT_EQ(refusal(roll.attr_list("shifts", {1, 2}).attr("dims", 0)),
            "roll: there are 2 shifts for 1 dims");
  DirectCall shift("fft_fftshift", {dense(x, f32)}, dense(y, f32));
  EXPECT_EQ(refusal(shift.attr("dim", -2)), "fft_fftshift: dim -2 is out of range for rank 1");
  EXPECT_EQ(DirectCall("cholesky", {}, dense(y, f32)).run(backend()), OPCERT_UNSUPPORTED);
}

TEST(HostBackend, RollsByTheLargestAmounts) {
  Floats x{0, 1, 2, 3, 4};
  Floats out(5);
  // The two sum to -1.
  DirectCall call("roll", {dense(x, f32)}, dense(out, f32));
  call.attr_list("shifts", {INT64_MAX, INT64_MIN}).attr_list("dims", {0, 0});
  ASSERT_EQ(call.run(backend()), OPCERT_OK);
  EXPECT_EQ(out, (Floats{1, 2, 3, 4, 0}));
}

TEST(HostBackend, ReachesElementsPast32Bits) {
  constexpr std::int64_t stride = (1LL << 32) + 1;
  constexpr std::size_t bytes = (stride + 1) * sizeof(float);
  // Only the two pages in use are accessible, so that no memory has to be reserved.
  void* const memory = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  auto* const far = static_cast<float*>(memory);
  for (float* page : {far, far + stride - 1})
    ASSERT_EQ(mprotect(page, 8, PROT_READ | PROT_WRITE), 0);
  const Operand x{far, f32, Layout::strided({2}, {stride})};
  Floats values{0.5, 1.5};
  const DataJob job{far, values.data(), 0, 2, {2}, {stride}, 1, f32, f32};
  ASSERT_EQ(host_builtin().write_data({&job, 1, 2}), nullptr);

  const auto check = [&](const char* op, const char* path, const Floats& expected) {
    Floats out(2);
    DirectCall call(op, {x}, dense(out, f32));
    EXPECT_EQ(call.run(backend()), OPCERT_OK);
    EXPECT_EQ(call.paths, path);
    EXPECT_EQ(out, expected);
  };
  check("round", "pointwise.general", {0, 2});
  check("copy", "copy.general", {0.5, 1.5});
  check("fft_fftshift", "shift.general", {1.5, 0.5});
  munmap(memory, bytes);
}

TEST(CustomData, WritesARangeCastsAndRepeats) {
  const std::vector<double> values{1, 2, 3, 4};
  const std::uint8_t fill = 7;
  Floats turned(6, -1);
  Bytes stepped(9001);
  const std::vector<DataJob> jobs{
      {turned.data(), values.data(), 1, 4, {2, 3}, {1, 2}, 2, f32, f64},
      {&stepped.back(), &fill, 0, 4501, {4501}, {-2}, 1, u8, u8, true},
      {turned.data(), &values[3], 0, 1, {}, {}, 0, f32, f64},
      {nullptr, nullptr, 0, 0, {0}, {1}, 1, f32, f32},
  };
  ASSERT_EQ(host_builtin().write_data({jobs.data(), 4, 4501}), nullptr);
  EXPECT_EQ(turned, (Floats{4, 3, 1, 4, 2, -1}));
  for (std::size_t i = 0; i < stepped.size(); ++i) ASSERT_EQ(stepped[i], i % 2 == 0 ? 7 : 0);
}

TEST(CustomData, TakesMoreJobsThanAGridHasRows) {
  std::vector<int> source(70000);
  std::iota(source.begin(), source.end(), 1);
  std::vector<int> target(source.size());
  std::vector<DataJob> jobs(source.size());
  for (std::size_t i = 0; i < jobs.size(); ++i)
    jobs[i] = {&target[i], &source[i], 0, 1, {}, {}, 0, i32, i32};
  ASSERT_EQ(host_builtin().write_data({jobs.data(), std::ssize(jobs), 1}), nullptr);
  EXPECT_TRUE(target == source);
}

struct Subtract {
  static constexpr Signature signature{.arity = 2, .dtypes = real_dtypes};
  template <class T>
  T operator()(T a, T b) const {
    return a - b;
  }
};

struct Equal {
  static constexpr Signature signature{.arity = 2, .dtypes = real_dtypes, .predicate = true};
  template <class T>
  bool operator()(T a, T b) const {
    return a == b;
  }
};

struct Where {
  static constexpr Signature signature{.arity = 3, .bool_inputs = 1};
  template <class T>
  T operator()(T mask, T a, T b) const {
    return mask != 0 ? a : b;
  }
};

template <class Op>
std::string path_of(DirectCall& call) {
  const opcert_call table = call.table();
  pointwise<Op>(Call(table));
  return call.paths;
}

constexpr opcert_value real(double value) { return {.kind = OPCERT_VALUE_REAL, .real = value}; }

TEST(PointwiseEngine, PromotesByRankAndCategory) {
  const auto promoted = [](DType first, DType second, const Dims& second_shape) {
    const Operand a{nullptr, first, Layout::row_major({2})};
    DirectCall call("", {a, {nullptr, second, Layout::row_major(second_shape)}}, a);
    const opcert_call table = call.table();
    return promoted_dtype(Call(table), Subtract::signature);
  };
  EXPECT_EQ(promoted(f16, f64, {2}), f64);
  EXPECT_EQ(promoted(f16, f64, {}), f16);
  EXPECT_EQ(promoted(i64, f16, {}), f16);
  EXPECT_EQ(promoted(f32, c128, {}), c64);
  EXPECT_EQ(promoted(i8, c128, {}), c128);
}

TEST(PointwiseEngine, BroadcastsAndWrapsBeforeItCastsToOut) {
  Bytes column{1, 5};
  Bytes row{0, 2, 4};
  Floats out(6);
  DirectCall call("", {dense(column, u8, {2, 1}), dense(row, u8)}, dense(out, f32, {2, 3}));
  EXPECT_EQ(path_of<Subtract>(call), "pointwise.general");
  EXPECT_EQ(out, (Floats{1, 255, 253, 5, 3, 1}));
}

TEST(PointwiseEngine, RoundsAPlainNumberOnlyToCompareIt) {
  std::vector<__half> x{0.1F, 65504};
  Bytes equal(2);
  DirectCall compare("", {dense(x, f16)}, dense(equal, boolean));
  EXPECT_EQ(path_of<Equal>(compare.input(real(0.1))), "pointwise.rows");
  EXPECT_EQ(equal, (Bytes{1, 0}));

  DirectCall subtract("", {dense(x, f16)}, dense(x, f16));
  path_of<Subtract>(subtract.input(real(65536)));
  EXPECT_EQ(static_cast<float>(x[1]), -32);

  std::vector<std::int8_t> small{44, 45};
  DirectCall wrap("", {dense(small, i8)}, dense(equal, boolean));
  path_of<Equal>(wrap.input({.kind = OPCERT_VALUE_INTEGER, .integer = 300}));
  EXPECT_EQ(equal, (Bytes{1, 0}));
}

TEST(PointwiseEngine, TilesAnyMixOfTransposedInputs) {
  const Dims shape{68, 70};
  Floats a(shape.product());
  Floats b(a.size());
  Bytes mask(a.size());
  std::iota(a.begin(), a.end(), 0);
  std::iota(b.begin(), b.end(), 10000);
  for (std::size_t i = 0; i < mask.size(); ++i) mask[i] = i % 3;
  for (unsigned turned = 1; turned < 8; ++turned) {
    const auto layout = [&](int input) {
      return ((turned >> input) & 1U) != 0 ? Layout::column_major(shape) : Layout::row_major(shape);
    };
    Floats out(a.size());
    DirectCall call(
        "",
        {{mask.data(), boolean, layout(0)}, {a.data(), f32, layout(1)}, {b.data(), f32, layout(2)}},
        dense(out, f32, shape));
    EXPECT_EQ(path_of<Where>(call), "pointwise.tiled");
    for (std::int64_t i = 0; i < std::ssize(out); ++i) {
      const auto at = [&](int input) { return layout(input).address(unravel(i, shape)); };
      ASSERT_EQ(out[i], mask[at(0)] != 0 ? a[at(1)] : b[at(2)]) << turned << ", " << i;
    }
  }
}

}  // namespace
}  // namespace opcert::kernels
