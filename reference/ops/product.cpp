// mm, bmm and addmm: each element is a dot product that a kernel may take in any order.
#include <opcert/reference/arrays/rearrange.h>
#include <opcert/reference/bounds/estimates.h>
#include <opcert/reference/families.h>

#include <utility>

namespace opcert {
namespace {

constexpr double largest_f16 = 65504;

// The result is beta * addend + alpha * dot.
struct Scales {
  double alpha = 1;
  double beta = 0;  // 0 without an addend; it also hides the addend's NaNs

  static Scales of(const Call& call) {
    if (call.inputs.size() < 3) return {};
    return {call.attrs.number("alpha"), call.attrs.number("beta")};
  }
};

// Calls visit(index, left, right) for each run of the range that lies in one matrix of the batch:
// `left` has that run's rows and `right` all columns, each as a column of its own.
template <class Number, class Visit>
void for_each_matrix(const Call& call, const Range& range, Visit visit) {
  const Values& left = call.inputs[call.inputs.size() - 2];
  const Values& right = call.inputs.back();
  const int rank = left.shape().size();
  const std::int64_t m = left.shape()[rank - 2];
  const std::int64_t k = left.shape().back();
  const std::int64_t n = right.shape().back();
  const RowView rows(left, 1U << (rank - 1), {left.dtype()});
  const RowView columns(right, 1U << (rank - 2), {right.dtype()});
  const std::int64_t end = (range.begin + range.count) / n;
  for (std::int64_t row = range.begin / n, count = 0; row < end; row += count) {
    count = std::min(m - row % m, end - row);
    const Eigen::ArrayX<Number> a = rows.read<Number>(row * k, count * k);
    const Eigen::ArrayX<Number> b = columns.read<Number>(row / m * n * k, n * k);
    using Columns = Eigen::Map<const Eigen::ArrayXX<Number>>;
    visit(row * n - range.begin, Columns(a.data(), k, count), Columns(b.data(), k, n));
  }
}

Array addends(const Call& call, const Range& range) {
  if (Scales::of(call).beta != 0) return broadcast(call.inputs[0], call.results[0].shape, range);
  return from_wholes(i8, Wholes::Zero(range.count));
}

Expected multiply_wholes(const Call& call, const Range& range) {
  const auto word = [&](const char* name, std::uint64_t otherwise) -> std::uint64_t {
    const Attr* const attr = call.attrs.find(name);
    if (attr == nullptr) return otherwise;
    const auto* const whole = std::get_if<std::int64_t>(attr);
    return whole != nullptr ? *whole : static_cast<std::int64_t>(call.attrs.number(name));
  };
  const std::uint64_t alpha = word("alpha", 1);
  const std::uint64_t beta = word("beta", 0);
  Wholes results = to_wholes(addends(call, range));
  for_each_matrix<std::int64_t>(call, range, [&](std::int64_t at, const auto& a, const auto& b) {
    for (Eigen::Index i = 0; i < a.cols(); ++i) {
      for (Eigen::Index j = 0; j < b.cols(); ++j, ++at) {
        const auto terms = a.col(i).template cast<std::uint64_t>() *  //
                           b.col(j).template cast<std::uint64_t>();
        results[at] = static_cast<std::int64_t>(alpha * terms.sum() + beta * results[at]);
      }
    }
  });
  return {.value = from_wholes(call.results[0].dtype, results)};
}

// What is known of a row or a column by itself.
struct Factor {
  Factor(const RealRow& values, double least_normal) {
    for (const double x : values) {
      subnormal = subnormal || (x != 0 && std::abs(x) < least_normal);
      finite = finite && std::isfinite(x);
      whole = whole && is_whole(x);
      largest = std::max(largest, std::abs(x));
    }
  }

  double largest = 0;
  bool finite = true;
  bool whole = true;
  bool subnormal = false;
};

template <class T>
class DotProducts {
 public:
  DotProducts(const Call& call, std::int64_t length)
      : scales_(Scales::of(call)),
        accuracy_(call.accuracy),
        dtype_(call.results[0].dtype),
        length_(length) {}

  // Of the dtypes that tensor cores take whole.
  double least_normal() const { return dtype_ == f16 ? 0x1p-14 : dtype_ == bf16 ? 0x1p-126 : 0; }

  Estimate<T> operator()(const RealRow& a, const RealRow& b, const Factor& left,
                         const Factor& right, double addend) const {
    const auto terms = a.cast<T>() * b.cast<T>();
    const T dot = terms.sum();
    const bool finite = left.finite && right.finite;
    T mass = finite ? terms.abs().sum() : 0;
    for (Eigen::Index i = 0; !finite && i < a.size(); ++i) {
      if (std::isfinite(a[i]) && std::isfinite(b[i])) mass += std::abs(terms[i]);
    }
    const T alpha = std::abs(scales_.alpha);
    const T added = scales_.beta * static_cast<T>(addend);
    // With alpha 0, PyTorch passes on a NaN among the factors on some paths and not on others.
    Estimate<T> result{(alpha == 0 ? 0 : scales_.alpha * dot) + added};
    if (alpha == 0 && !finite) result.leeway = leeway::or_nan;

    const T all_mass = alpha * mass + (std::isfinite(addend) ? std::abs(added) : 0);
    const double largest = std::max(left.largest, right.largest);
    const bool whole = left.whole && right.whole && is_whole(addend) && is_whole(scales_.alpha) &&
                       is_whole(scales_.beta) && all_mass <= P::whole_limit;
    if (!whole) {
      // Tensor cores truncate where others round; alpha may be applied to either factor first.
      result.error = 2 * (length_ + 2) * P::unit * all_mass;
      if (finite && (left.subnormal || right.subnormal)) {
        // They align terms by the exponents of the factors, and do not normalise a subnormal first.
        const auto lifted = [&](const RealRow& x) {
          return (x != 0).select(x.abs().max(least_normal()), 0.0);
        };
        result.error +=
            2 * (length_ + 2) * P::unit * alpha * ((lifted(a) * lifted(b)).sum() - mass);
      }
      if (all_mass > 0) {
        const T scaled = alpha != 1 || accuracy_ == Accuracy::fast ? largest : 0;
        result.error += (length_ + 2) * P::underflow(accuracy_) * (1 + alpha) * (1 + scaled);
      }
    }
    // As in add, alpha and beta may first be rounded to the tensors' dtype.
    if (alpha_slip_ > 0 && finite) result.error += alpha_slip_ * std::abs(dot);
    if (beta_slip_ > 0) result.error += beta_slip_ * std::abs(addend);
    if (accuracy_ == Accuracy::fast) result.error += fast_unit(whole, largest, all_mass) * all_mass;
    // Beside an infinity too, a factor that alpha takes out of its range can give a NaN.
    const T scaled_factor = alpha == 0 || alpha == 1 ? 0 : alpha * largest;
    const T highest = std::max({all_mass + result.error, mass, scaled_factor});
    if (highest > P::largest) result.leeway |= overflowed;
    if (accuracy_ == Accuracy::fast && dtype_ == f16) {
      // Partial sums that are kept in f16 overflow where it does.
      const T signed_mass = std::isfinite(result.value) ? std::abs(result.value) : 0;
      if ((all_mass + signed_mass) / 2 + result.error > largest_f16) {
        const bool both_ways = (all_mass - signed_mass) / 2 + result.error > largest_f16;
        result.leeway |= both_ways ? overflowed : leeway::or_infinity;
      }
    }
    return result;
  }

 private:
  using P = Precision<T>;

  // TF32 for f32, and partial sums in their own dtype for the 16-bit ones.
  T fast_unit(bool whole, double largest, T mass) const {
    if (dtype_ == f32) return whole && largest <= 2048 ? 0 : 0x1p-9;
    const T unit = narrow_unit(dtype_, accuracy_);
    return whole && mass * unit <= 1 ? 0 : 2 * unit;
  }

  Scales scales_;
  Accuracy accuracy_;
  DType dtype_;
  T length_;
  T alpha_slip_ = std::abs(scales_.alpha - round_to(dtype_, scales_.alpha));
  T beta_slip_ = std::abs(scales_.beta - round_to(dtype_, scales_.beta));
};

template <class T>
Expected multiply_reals(const Call& call, const Range& range) {
  Estimates estimates(call, range.count);
  const Reals added = to_reals(addends(call, range));
  const DotProducts<T> dot(call, call.inputs[call.inputs.size() - 2].shape().back());
  std::vector<Factor> columns;
  for_each_matrix<double>(call, range, [&](std::int64_t at, const auto& a, const auto& b) {
    const auto column = [](const auto& of, Eigen::Index i) {
      return RealRow(of.data() + i * of.rows(), of.rows());
    };
    columns.clear();
    for (Eigen::Index j = 0; j < b.cols(); ++j)
      columns.emplace_back(column(b, j), dot.least_normal());
    for (Eigen::Index i = 0; i < a.cols(); ++i) {
      const Factor row(column(a, i), dot.least_normal());
      for (Eigen::Index j = 0; j < b.cols(); ++j, ++at) {
        estimates.set(at, dot(column(a, i), column(b, j), row, columns[j], added[at]));
      }
    }
  });
  return estimates.expected();
}

Expected expect_product(const Call& call, const Range& range) {
  const DType dtype = call.results[0].dtype;
  if (is_integer(dtype)) return multiply_wholes(call, range);
  return in_higher_precision(dtype, [&]<class T>(T) { return multiply_reals<T>(call, range); });
}

std::int64_t row_length(const Call& call, int result) { return call.results[result].shape.back(); }

}  // namespace

std::vector<Reference> product_references() {
  return {{"mm", expect_product, row_length},
          {"bmm", expect_product, row_length},
          {"addmm", expect_product, row_length}};
}

}  // namespace opcert
