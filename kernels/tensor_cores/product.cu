// Brings a matrix product into a form that cuBLASLt takes: one dim of batches, and plain matrices.
#include <opcert/kernels/movement/copy.h>
#include <opcert/kernels/tensor_cores/cublas.h>
#include <opcert/kernels/tensor_cores/paths.h>
#include <opcert/kernels/tensor_cores/staging.h>

#include <algorithm>
#include <utility>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

// From these extents on, staging 16-bit operands costs less than the kernels for unaligned ones.
constexpr std::int64_t least_staged_extent = 512;

// The view with the dims before `end` as one, if their strides allow it.
std::optional<View> merged_before(const View& view, int end) {
  View merged{view.data, view.dtype, {1}, {0}};
  for (int dim = end - 1; dim >= 0; --dim) {
    if (view.shape[dim] == 1) continue;
    if (merged.shape[0] == 1) merged.strides[0] = view.strides[dim];
    if (view.strides[dim] != merged.shape[0] * merged.strides[0]) return std::nullopt;
    merged.shape[0] *= view.shape[dim];
  }
  for (int dim = end; dim < view.rank(); ++dim) {
    merged.shape.push_back(view.shape[dim]);
    merged.strides.push_back(view.strides[dim]);
  }
  return merged;
}

std::optional<View> as_batch(const View& view) { return merged_before(view, view.rank() - 2); }

// A batch that shares its right factor, as in a linear layer, is one product with more rows.
void fold_batch(MatrixProduct& product) {
  const auto rows_of = [](const View& view) { return merged_before(view, view.rank() - 1); };
  const std::optional columns = as_batch(product.columns);
  const std::optional a = rows_of(product.a);
  const std::optional out = rows_of(product.out);
  const std::optional addend = product.addend ? rows_of(*product.addend) : std::nullopt;
  if (!columns || columns->strides[0] != 0 || !a || !out || (product.addend && !addend)) return;
  product.a = *a;
  product.columns = *rows_of(columns->sliced(0, 0, 1));
  product.out = *out;
  product.addend = addend;
}

void transpose(MatrixProduct& product) {
  std::swap(product.a, product.columns);
  product.out = product.out.transposed();
  if (product.addend) product.addend = product.addend->transposed();
  if (product.scales) std::swap(product.scales->a, product.scales->columns);
}

// The addend's one row, if it is the same in all and outlasts the writing of the result.
std::optional<View> bias_of(const MatrixProduct& product) {
  if (!product.addend || product.beta != 1 || product.alpha != 1 ||
      share_memory(*product.addend, product.out))
    return std::nullopt;
  const std::optional rows = merged_before(*product.addend, product.out.rank() - 1);
  if (!rows || rows->strides[0] != 0) return std::nullopt;
  return View{rows->data, rows->dtype, {rows->shape[1]}, {rows->strides[1]}};
}

Dims with_matrix(Dims shape, std::int64_t rows, std::int64_t columns) {
  shape[shape.size() - 2] = rows;
  shape.back() = columns;
  return shape;
}

bool has_vectors(const View& matrices) {
  return has_vectors_along(matrices, cublas::is_row_major(matrices) ? 2 : 1);
}

// Beside fp8 factors the library takes no bias in f32. For 16-bit operands without vectors, it
// would round the product and add the bias in a second kernel.
bool takes_bias(const cublas::Product& product) {
  if (product.out.shape[0] > 1) return false;
  if (size_of(product.out.dtype) > 2) return product.a.dtype == product.out.dtype;
  return has_vectors(product.a) && has_vectors(product.columns) && has_vectors(product.out);
}

class Staging {
 public:
  Staging(const Call& call, const MatrixProduct& product) : call_(call), product_(product) {
    const int rank = product.out.rank();
    const std::int64_t m = product.out.shape[rank - 2];
    Dims extents{product.out.shape.back(), product.a.shape.back()};
    aligns_ = size_of(product.a.dtype) == 1 ||
              (size_of(product.a.dtype) == 2 &&
               std::min({m, extents[0], extents[1]}) >= least_staged_extent);
    for (int dim = 0; dim < 2 && aligns_; ++dim) {
      extents = in_whole_vectors(extents, dim, product.a.dtype);
    }
    a_shape_ = with_matrix(product.out.shape, m, extents[1]);
    columns_shape_ = with_matrix(product.out.shape, extents[0], extents[1]);
    out_shape_ = with_matrix(product.out.shape, m, extents[0]);
  }

  bool is_possible() const {
    return can_stage(product_.a, a_shape_) && can_stage(product_.columns, columns_shape_) &&
           can_stage(product_.out, out_shape_) &&
           (!product_.addend || can_stage(*product_.addend, out_shape_)) &&
           a_shape_.product() < INT32_MAX && columns_shape_.product() < INT32_MAX;
  }

  bool multiply() {
    cublas::Product plain{.a = factor(product_.a, a_shape_),
                          .columns = factor(product_.columns, columns_shape_),
                          .alpha = product_.alpha};
    // The library has rules of its own for fp8 results, and would round a wider addend.
    const bool widens = is_minifloat(product_.out.dtype) ||
                        (product_.addend && product_.addend->dtype != product_.out.dtype);
    const DType dtype = widens ? f32 : product_.out.dtype;
    const bool adds = product_.addend && product_.beta != 0;
    const bool direct = dtype == product_.out.dtype && fits(product_.out, out_shape_, true) &&
                        (!adds || is_dense(product_.out));
    const View out = direct ? product_.out : scratch_tensor(call_, dtype, out_shape_);
    const View result = corner(out, product_.out.shape);
    plain.out = *as_batch(out);

    const std::optional bias = bias_of(product_);
    if (bias && takes_bias(plain)) {
      plain.bias = vector(*bias, out_shape_.back());
    } else if (adds) {
      plain.addend = addend_for(out);
      plain.beta = product_.beta;
    }
    if (const auto& scales = product_.scales) {
      plain.scales_rows = scales->a.numel() > 1 || scales->columns.numel() > 1;
      plain.a_scales = vector(scales->a, scales->a.numel());
      plain.column_scales = vector(scales->columns, plain.scales_rows ? out_shape_.back() : 1);
      plain.fast_accumulation = scales->fast_accumulation;
    }
    if (!cublas::multiply(call_, plain)) return false;
    if (!direct) copy_view(call_, product_.out, result);
    call_.note_path(size_of(product_.a.dtype) == 1 ? quantised_cublas_path
                    : staged_factor_ || !direct    ? staged_cublas_path
                                                   : cublas_path);
    return true;
  }

 private:
  bool fits(const View& view, const Dims& shape, bool by_rows) const {
    const std::optional batch = as_batch(view);
    if (view.shape != shape || !batch) return false;
    return (by_rows ? cublas::is_row_major(*batch) : cublas::is_plain(*batch)) &&
           (!aligns_ || has_vectors(*batch));
  }

  // The library's 8-bit kernels want both factors to run along K.
  View factor(const View& view, const Dims& shape) {
    if (fits(view, shape, size_of(view.dtype) == 1)) return *as_batch(view);
    staged_factor_ = true;
    const View copy = staged(call_, view, shape);
    if (const std::optional batch = as_batch(copy)) return *batch;
    // Only some of the batch's dims are broadcast.
    const View whole = scratch_tensor(call_, view.dtype, shape);
    copy_view(call_, whole, copy);
    return *as_batch(whole);
  }

  // The library takes the addend to be aligned as the result is, so both are dense.
  View addend_for(const View& out) const {
    const View& given = *product_.addend;
    if (given.dtype == out.dtype && fits(given, out_shape_, true) && is_dense(given) &&
        !share_memory(given, out)) {
      return *as_batch(given);
    }
    const View copy = scratch_tensor(call_, out.dtype, out_shape_);
    copy_view(call_, corner(copy, given.shape), given);
    return *as_batch(copy);
  }

  const void* vector(const View& view, std::int64_t length) const {
    const bool usable = view.shape[0] == length && (length == 1 || view.strides[0] == 1) &&
                        reinterpret_cast<std::uintptr_t>(view.data) % vector_bytes == 0;
    return usable ? view.data : staged(call_, view, {length}).data;
  }

  const Call& call_;
  const MatrixProduct& product_;
  bool aligns_;  // the operands must have vectors, and N and K are lengthened to whole ones
  Dims a_shape_;
  Dims columns_shape_;
  Dims out_shape_;
  bool staged_factor_ = false;
};

}  // namespace

bool multiply_with_cublas(const Call& call, MatrixProduct product) {
  constexpr DTypeSet dtypes{i8, e4m3fn, e5m2, f16, bf16, f32, f64};
  if (!dtypes.contains(product.a.dtype) || !dtypes.contains(product.columns.dtype) ||
      product.out.numel() * product.a.shape.back() < least_terms) {
    return false;
  }
  fold_batch(product);
  if (const std::optional out = as_batch(product.out);
      out && !cublas::is_row_major(*out) && cublas::is_plain(*out)) {
    transpose(product);
  }
  Staging staging(call, product);
  return staging.is_possible() && cublas::is_available() && staging.multiply();
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
