// _scaled_mm and _int_mm: through cuBLASLt, or else with a thread for each element.
#include <opcert/kernels/core/family.h>
#include <opcert/kernels/core/fixed.h>
#include <opcert/kernels/core/transfer.h>
#include <opcert/kernels/tensor_cores/paths.h>

#include <string>
#include <utility>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

constexpr const char* quantised_path = "product.quantised";

// A matrix whose rows are summed along.
struct Lines {
  static Lines of(const View& view, int summed) {
    return {reinterpret_cast<const std::uint8_t*>(view.data), view.strides[1 - summed],
            view.strides[summed], view.dtype};
  }
  __device__ std::uint8_t at(std::int64_t line, std::int64_t term) const {
    return data[line * line_stride + term * term_stride];
  }

  const std::uint8_t* data;
  std::int64_t line_stride;
  std::int64_t term_stride;
  DType dtype;
};

struct Product {
  Lines left;
  Lines right;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  void* out;
  std::int64_t out_row_stride;
  std::int64_t out_column_stride;
  DType out_dtype;
};

// A tensor of any shape, read in row-major order.
struct Flat {
  static Flat of(const View& view) {
    Flat flat{view.data, view.dtype, view.rank()};
    for (int dim = 0; dim < view.rank(); ++dim) {
      flat.shape[dim] = view.shape[dim];
      flat.strides[dim] = view.strides[dim];
    }
    return flat;
  }
  __device__ float operator[](std::int64_t index) const {
    std::int64_t offset = 0;
    for (int dim = rank - 1; dim >= 0; --dim) {
      offset += index % shape[dim] * strides[dim];
      index /= shape[dim];
    }
    return load_any<float>(data, offset, dtype);
  }

  const void* data = nullptr;
  DType dtype = DType::f32;
  int rank = 0;
  Fixed<std::int64_t, max_rank> shape{};
  Fixed<std::int64_t, max_rank> strides{};
};

// The scales of one factor. One serves `lines` lines; swizzled ones lie in tiles of 128 by 4.
struct ScaleTable {
  __device__ float at(std::int64_t line, std::int64_t part) const {
    if (!swizzled) return values[line / lines * line_step + part * part_step];
    const std::int64_t tile = (line >> 7) * line_step + (part >> 2);
    return values[tile * 512 + (line & 31) * 16 + (line >> 5 & 3) * 4 + (part & 3)];
  }

  Flat values;
  std::int64_t lines = 1;
  std::int64_t line_step = 0;
  std::int64_t part_step = 0;
  bool swizzled = false;
};

struct Scales {
  ScaleTable left;
  ScaleTable right;
  std::int64_t depth;  // of the terms that share them
};

__global__ void multiply_bytes(Product product) {
  const std::int64_t index = thread_index();
  if (index >= product.m * product.n) return;
  const std::int64_t row = index / product.n;
  const std::int64_t column = index % product.n;
  std::uint32_t sum = 0;
  for (std::int64_t term = 0; term < product.k; ++term) {
    sum += static_cast<std::int8_t>(product.left.at(row, term)) *
           static_cast<std::int8_t>(product.right.at(column, term));
  }
  static_cast<std::uint32_t*>(
      product.out)[row * product.out_row_stride + column * product.out_column_stride] = sum;
}

__global__ void multiply_scaled(Product product, __grid_constant__ InPlace<Scales> scales,
                                __grid_constant__ InPlace<Flat> bias) {
  const std::int64_t index = thread_index();
  if (index >= product.m * product.n) return;
  const std::int64_t row = index / product.n;
  const std::int64_t column = index % product.n;
  const Minifloat left = Minifloat::of(product.left.dtype);
  const Minifloat right = Minifloat::of(product.right.dtype);
  float total = 0;
  for (std::int64_t part = 0, term = 0; term < product.k; ++part) {
    float sum = 0;
    for (const std::int64_t end = min(product.k, term + scales.depth); term < end; ++term) {
      sum += left.decode(product.left.at(row, term)) * right.decode(product.right.at(column, term));
    }
    total += sum * scales.left.at(row, part) * scales.right.at(column, part);
  }
  if (bias.data != nullptr) total += bias[column];
  store_any(product.out, row * product.out_row_stride + column * product.out_column_stride,
            product.out_dtype, total);
}

// With no result yet.
Product factors_of(const Call& call, DTypeSet dtypes) {
  const View a = call.tensor(0);
  const View b = call.tensor(1);
  if (a.rank() != 2 || b.rank() != 2 || a.shape[1] != b.shape[0]) {
    throw Refused("shapes " + shape_text(a.shape) + " and " + shape_text(b.shape) +
                  " cannot be multiplied");
  }
  for (const DType dtype : {a.dtype, b.dtype}) {
    if (!dtypes.contains(dtype)) throw Refused("a factor cannot be " + std::string(name(dtype)));
  }
  return {Lines::of(a, 1), Lines::of(b, 0), a.shape[0], b.shape[1], a.shape[1]};
}

void place_result(const View& out, Product& product) {
  product.out = out.data;
  product.out_row_stride = out.strides[0];
  product.out_column_stride = out.strides[1];
  product.out_dtype = out.dtype;
}

// A tensor with at most one dim longer than 1, as a vector.
View as_vector(const View& view) {
  const auto dim = std::ranges::find(view.shape, view.numel()) - view.shape.begin();
  return {view.data, view.dtype, {view.numel()}, {dim < view.rank() ? view.strides[dim] : 1}};
}

// Scales for blocks of terms are left to the general path.
[[maybe_unused]] std::optional<MatrixProduct> as_matrix_product(const Call& call, const View& out) {
  const View left = call.tensor(2);
  const View right = call.tensor(3);
  const bool by_rows = left.shape == Dims{out.shape[0], 1} && right.shape == Dims{1, out.shape[1]};
  if (left.dtype != f32 || !(by_rows || left.numel() * right.numel() == 1) ||
      !(fp8_dtypes | DTypeSet{f16, bf16, f32}).contains(out.dtype)) {
    return std::nullopt;
  }
  MatrixProduct product{
      .a = call.tensor(0),
      .columns = call.tensor(1).transposed(),
      .out = out,
      .scales = {{as_vector(left), as_vector(right), call.integer("use_fast_accum", 0) != 0}}};
  if (call.input(4).kind == OPCERT_VALUE_NONE) return product;
  const View bias = call.tensor(4);
  if (std::ranges::count(bias.shape, bias.numel()) == 0) return std::nullopt;
  product.addend = as_vector(bias).expanded(out.shape);
  return product;
}

Scales scales_of(const View& a, const View& b, const Product& product) {
  const Flat left = Flat::of(a);
  const Flat right = Flat::of(b);
  const bool mx = a.dtype == e8m0;
  if (a.dtype != b.dtype || (!mx && a.dtype != f32))
    throw Refused("the scales must be f32 or e8m0");
  if (!mx && a.numel() == 1 && b.numel() == 1) return {{left}, {right}, product.k};
  if (!mx && a.shape == Dims{product.m, 1} && b.shape == Dims{1, product.n}) {
    return {{left, 1, 1}, {right, 1, 1}, product.k};
  }
  const std::int64_t depth = mx ? 32 : 128;
  const std::int64_t parts = ceil_div(product.k, depth);
  for (const auto& [rows, columns] : {std::pair(1, 1), std::pair(1, 128), std::pair(128, 1)}) {
    const std::int64_t across = ceil_div(product.n, columns);
    if (a.shape == Dims{ceil_div(product.m, rows), parts} && b.shape == Dims{parts, across}) {
      return {{left, rows, parts, 1}, {right, columns, 1, across}, depth};
    }
    if (mx) break;
  }
  const std::int64_t tiles = ceil_div(parts, 4);
  if (mx && a.numel() == ceil_div(product.m, 128) * tiles * 512 &&
      b.numel() == ceil_div(product.n, 128) * tiles * 512) {
    return {{left, 1, tiles, 0, true}, {right, 1, tiles, 0, true}, depth};
  }
  throw Refused("scales of shapes " + shape_text(a.shape) + " and " + shape_text(b.shape) +
                " fit no way of scaling");
}

void scaled_mm(const Call& call) {
  Product product = factors_of(call, fp8_dtypes);
  const Scales scales = scales_of(call.tensor(2), call.tensor(3), product);
  Flat bias;
  if (call.input(4).kind != OPCERT_VALUE_NONE) {
    if (call.tensor(4).numel() != product.n)
      throw Refused("bias must have an element for each column");
    bias = Flat::of(call.tensor(4));
  }
  if (call.input(5).kind != OPCERT_VALUE_NONE) throw Unsupported("scale_result is not implemented");
  const DType dtype =
      call.given("out_dtype") ? parse_dtype(call.attr("out_dtype").text) : product.left.dtype;
  const View out = call.result(dtype, {product.m, product.n});
  if (out.numel() == 0) return;
  if constexpr (on_gpu) {
    const std::optional plain = as_matrix_product(call, out);
    if (plain && multiply_with_cublas(call, *plain)) return;
  }
  call.note_path(quantised_path);
  place_result(out, product);
  enqueue(call, multiply_scaled, threads_for(product.m * product.n), product, scales, bias);
}

void int_mm(const Call& call) {
  Product product = factors_of(call, {i8});
  const View out = call.result(i32, {product.m, product.n});
  if (out.numel() == 0) return;
  if constexpr (on_gpu) {
    if (multiply_with_cublas(call, {call.tensor(0), call.tensor(1).transposed(), out})) return;
  }
  call.note_path(quantised_path);
  place_result(out, product);
  enqueue(call, multiply_bytes, threads_for(product.m * product.n), product);
}

}  // namespace

Family quantised_family() {
  return {
      {{"_scaled_mm", scaled_mm, all_dtypes | fp8_dtypes | DTypeSet{e8m0}}, {"_int_mm", int_mm}},
      {quantised_path},
      {quantised_cublas_path}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
