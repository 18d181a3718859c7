// mm, bmm, addmm, baddbmm, matmul and linear: each element is a dot product.
#include <opcert/reference/arrays/rearrange.h>
#include <opcert/reference/bounds/products.h>
#include <opcert/reference/families.h>

#include <utility>

namespace opcert {
namespace {

// A call as alpha * left * right + beta * addend, for each matrix of a batch.
struct MatrixProduct {
  // The factors are the last two inputs, after the addend if there is one.
  static MatrixProduct of_matrices(const Call& call) {
    const Values& right = call.inputs.back();
    MatrixProduct product{.left = call.inputs[call.inputs.size() - 2],
                          .right = right,
                          .summed = std::max(right.shape().size() - 2, 0),
                          .form = {call.results[0].dtype, call.accuracy}};
    if (call.inputs.size() < 3) return product;
    product.addend = call.inputs.data();
    product.form.alpha = call.attrs.number("alpha");
    product.form.beta = call.attrs.number("beta");
    // On Hopper, cuBLAS then rounds the product and adds it to what the result holds.
    product.form.stores_dot = product.form.beta == 1;
    return product;
  }

  // PyTorch adds the bias in a second step where the input is not contiguous.
  static MatrixProduct of_layer(const Call& call) {
    return {.left = call.inputs[0],
            .right = call.inputs[1],
            .summed = call.inputs[1].shape().size() - 1,
            .addend = &call.inputs[2],
            .form = {.dtype = call.results[0].dtype,
                     .accuracy = call.accuracy,
                     .beta = call.inputs[2].is_absent() ? 0.0 : 1.0,
                     .stores_dot = true}};
  }

  std::int64_t columns() const {
    const Dims& shape = right.shape();
    if (shape.size() < 2) return 1;
    return shape[shape.size() - (summed == shape.size() - 1 ? 2 : 1)];
  }

  // A beta of 0 also hides the addend's NaNs.
  Array addends(const Dims& shape, const Range& range) const {
    if (form.beta != 0) return broadcast(*addend, shape, range);
    return from_wholes(i8, Wholes::Zero(range.count));
  }

  // Calls visit(index, rows, columns) for each run of the range that has one matrix on the right.
  template <class Number, class Visit>
  void for_each_matrix(const Dims& result, const Range& range, Visit visit) const {
    const int rank = left.shape().size();
    const std::int64_t k = left.shape().back();
    const std::int64_t n = columns();
    const bool batched = right.shape().size() > 2;
    const Dims batch(std::span(result.data(), batched ? result.size() - std::min(rank, 2) : 0));
    const std::int64_t m = result.product() / batch.product() / n;
    const RowView rows(left, 1U << (rank - 1), {left.dtype()});
    const RowView others(right, 1U << summed, {right.dtype()});
    const std::int64_t end = (range.begin + range.count) / n;
    for (std::int64_t row = range.begin / n, count = 0; row < end; row += count) {
      count = std::min(m - row % m, end - row);
      const std::int64_t first = serving_matrix(left.shape(), batch, row / m) * m + row % m;
      const std::int64_t other = serving_matrix(right.shape(), batch, row / m);
      const Eigen::ArrayX<Number> a = rows.read<Number>(first * k, count * k);
      const Eigen::ArrayX<Number> b = others.read<Number>(other * n * k, n * k);
      using Columns = Eigen::Map<const Eigen::MatrixX<Number>>;
      visit(row * n - range.begin, Columns(a.data(), k, count), Columns(b.data(), k, n));
    }
  }

  const Values& left;
  const Values& right;
  int summed;  // that dim of `right`
  const Values* addend = nullptr;
  ProductForm form;
};

Expected multiply_wholes(const Call& call, const Range& range, const MatrixProduct& product) {
  // A double does not hold every i64.
  const auto word = [&](const char* name, double value) -> std::uint64_t {
    const auto* const whole = std::get_if<std::int64_t>(call.attrs.find(name));
    return whole != nullptr ? *whole : static_cast<std::int64_t>(value);
  };
  const std::uint64_t alpha = word("alpha", product.form.alpha);
  const std::uint64_t beta = word("beta", product.form.beta);
  const Dims& shape = call.results[0].shape;
  Wholes results = to_wholes(product.addends(shape, range));
  product.for_each_matrix<std::int64_t>(shape, range, [&](auto at, const auto& a, const auto& b) {
    for (Eigen::Index i = 0; i < a.cols(); ++i) {
      for (Eigen::Index j = 0; j < b.cols(); ++j, ++at) {
        const auto terms = a.col(i).array().template cast<std::uint64_t>() *
                           b.col(j).array().template cast<std::uint64_t>();
        results[at] = static_cast<std::int64_t>(alpha * terms.sum() + beta * results[at]);
      }
    }
  });
  return {.value = from_wholes(call.results[0].dtype, results)};
}

Expected expect_product(const Call& call, const Range& range, const MatrixProduct& product) {
  if (is_integer(call.results[0].dtype)) return multiply_wholes(call, range, product);
  const Dims& shape = call.results[0].shape;
  const Reals addends = to_reals(product.addends(shape, range));
  Estimates estimates(call, range.count);
  product.for_each_matrix<double>(shape, range, [&](auto at, const auto& a, const auto& b) {
    estimate_products(product.form, a, b, addends, at, b.cols(), estimates);
  });
  return estimates.expected();
}

Reference product_reference(std::string op, MatrixProduct (*of)(const Call&)) {
  return {
      std::move(op),
      [of](const Call& call, const Range& range) { return expect_product(call, range, of(call)); },
      [of](const Call& call, int /*result*/) { return of(call).columns(); }};
}

}  // namespace

std::vector<Reference> product_references() {
  std::vector<Reference> all;
  for (const char* op : {"mm", "bmm", "addmm", "baddbmm", "matmul"}) {
    all.push_back(product_reference(op, MatrixProduct::of_matrices));
  }
  all.push_back(product_reference("linear", MatrixProduct::of_layer));
  return all;
}

}  // namespace opcert
