// cross_entropy, nll_loss and mse_loss. A target outside the classes is ignored.
#include <opcert/kernels/layers/plain.h>
#include <opcert/kernels/layers/sums.h>
#include <opcert/kernels/movement/copy.h>
#include <opcert/kernels/pointwise/engine.h>
#include <opcert/kernels/rows/summaries.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

constexpr const char* items_path = "loss.items";
constexpr const char* squares_path = "loss.squares";
constexpr const char* classes_path = "loss.classes";

// Of some items: their losses, and what the mean of those is divided by.
struct Losses {
  __device__ Losses operator+(const Losses& other) const {
    return {sum + other.sum, shares + other.shares};
  }

  double sum;
  double shares;
};

struct SquaredError {
  static constexpr Signature signature{.arity = 2, .out = OutDType::same};

  template <class T>
  __device__ T operator()(T x, T target) const {
    return (x - target) * (x - target);
  }
};

struct AnySquares {
  __device__ Losses operator()(std::int64_t item) const {
    return {SquaredError{}(x.read(x.offset(item)), target.read(target.offset(item))), 0};
  }

  Strided x;
  Strided target;
};

// Of two stretches of memory.
template <class T>
struct DenseSquares {
  using Sum = Losses;
  static constexpr int together = 16;

  __device__ auto row(std::int64_t /*index*/) const {
    return [this](std::int64_t i) {
      return SquaredError{}(convert<float>(x[i]), convert<float>(target[i]));
    };
  }

  const T* x;
  const T* target;
};

// An item's log-probabilities are its scores less both of these.
template <class T>
struct Normaliser {
  // `table` is that of row_exponentials, and absent if the scores are log-probabilities already.
  __device__ static Normaliser of(const Strided& table, std::int64_t item) {
    if (!table.present) return {0, 0};
    const std::int64_t at = table.offset(item);
    const auto top = static_cast<T>(table.read(at));
    return {top, isinf(top) ? NAN : log(static_cast<T>(table.read(at + 1)))};
  }
  __device__ T surprise(T score) const { return top - score + logarithm; }

  T top;
  T logarithm;
};

// The classes are the last dim of `x`, and of a target that holds probabilities.
struct ClassLoss {
  __device__ std::int64_t row_in(const Strided& tensor, std::int64_t item) const {
    return tensor.offset(item, 0, x.rank - 1);
  }

  // What all classes add to an item's loss, through their probabilities and the smoothing.
  __device__ double over_classes(std::int64_t item, Normaliser<double> normaliser) const {
    if (class_sums != nullptr) return class_sums[item];
    const int last = x.rank - 1;
    const std::int64_t row = row_in(x, item);
    const std::int64_t wanted = probabilities ? row_in(target, item) : 0;
    double sum = 0;
    for (std::int64_t c = 0; c < classes; ++c) {
      const double given = probabilities ? target.read(wanted + c * target.strides[last]) : 0;
      sum += ((1 - smoothing) * given + smoothing / classes) *
             (weight.at_or(c, 1) * normaliser.surprise(x.read(row + c * x.strides[last])));
    }
    return sum;
  }

  __device__ Losses operator()(std::int64_t item) const {
    const auto normaliser = Normaliser<double>::of(exponentials, item);
    Losses losses{0, 1};
    if (!probabilities) {
      const auto chosen = target.read<std::int64_t>(target.offset(item));
      if (chosen == ignored || chosen < 0 || chosen >= classes) return {};
      const double score = x.read(row_in(x, item) + chosen * x.strides[x.rank - 1]);
      losses.shares = weight.at_or(chosen, 1);
      losses.sum = (1 - smoothing) * (losses.shares * normaliser.surprise(score));
    }
    if (probabilities || smoothing != 0) losses.sum += over_classes(item, normaliser);
    return losses;
  }

  Strided x;
  Strided target;
  Strided weight;
  std::int64_t classes;
  std::int64_t ignored;
  double smoothing;
  bool probabilities;
  Strided exponentials;
  const double* class_sums;  // `over_classes` of each item, or null
};

// The terms of ClassLoss::over_classes, where the classes are adjacent and of one dtype.
template <class T>
struct ClassTerms {
  using Sum = double;
  static constexpr int together = 16;

  __device__ auto row(std::int64_t item) const {
    const auto start = [&](const Strided& tensor) {
      return reinterpret_cast<const T*>(tensor.data) + loss.row_in(tensor, item);
    };
    return [scores = start(loss.x), given = loss.probabilities ? start(loss.target) : nullptr,
            weights = reinterpret_cast<const T*>(loss.weight.data),
            kept = static_cast<float>(1 - loss.smoothing),
            even = static_cast<float>(loss.smoothing / loss.classes),
            normaliser = Normaliser<float>::of(loss.exponentials, item)](std::int64_t c) {
      const T probability = given != nullptr ? given[c] : convert<T>(0.0F);
      const T weight = weights != nullptr ? weights[c] : convert<T>(1.0F);
      return (kept * convert<float>(probability) + even) *
             (convert<float>(weight) * normaliser.surprise(convert<float>(scores[c])));
    };
  }

  ClassLoss loss;
};

struct KeepSum {
  __device__ void operator()(std::int64_t item, double sum) const { sums[item] = sum; }

  double* sums;
};

// Both a body for for_each_index and terms for add_up.
template <class Items>
struct EachLoss {
  using Sum = Losses;
  static constexpr int together = 1;

  __device__ void operator()(std::int64_t item) const {
    out.write(out.offset(item), items(item).sum);
  }
  __device__ auto row(std::int64_t /*index*/) const {
    return [this](std::int64_t item) { return items(item); };
  }

  Items items;
  Strided out;
};

struct WriteTotal {
  __device__ void operator()(std::int64_t /*row*/, Losses losses) const {
    out.write(0, averages ? losses.sum / (losses.shares + shares) : losses.sum);
  }

  Strided out;
  bool averages;
  double shares;  // beside those that the items give
};

// Nothing where each item keeps its loss.
std::optional<WriteTotal> total_of(const Call& call, DType dtype, std::int64_t shares = 0) {
  const std::string_view reduction = text_attr(call, "reduction", "mean");
  if (reduction == "none") return std::nullopt;
  require(reduction == "mean" || reduction == "sum", "reduction must be mean, sum or none");
  return WriteTotal{Strided::of(call.result(dtype, {})), reduction == "mean",
                    static_cast<double>(shares)};
}

void mse_loss(const Call& call) {
  const Dims shape =
      broadcast_shapes(floating_tensor(call, 0).shape, floating_tensor(call, 1).shape);
  const View x = call.tensor(0).expanded(shape);
  const View target = call.tensor(1).expanded(shape);
  const DType dtype = promote(x.dtype, target.dtype);
  const std::optional<WriteTotal> total = total_of(call, dtype, x.numel());
  if (!total) return apply(call, plan_map(call, SquaredError::signature, dtype), SquaredError{});
  if (x.numel() > 0 && x.dtype == target.dtype && is_fast_float(dtype)) {
    const Loop loop = Loop::over(std::array{x, target});
    if (loop.rank() == 1 && loop.strides[0][0] == 1 && loop.strides[1][0] == 1) {
      call.note_path(squares_path);
      return visit_fast_float(dtype, [&]<class T>(Tag<T>) {
        const DenseSquares<T> terms{reinterpret_cast<const T*>(loop.data[0]),
                                    reinterpret_cast<const T*>(loop.data[1])};
        add_up(call, 1, x.numel(), terms, *total);
      });
    }
  }
  call.note_path(items_path);
  add_up(call, 1, x.numel(), EachLoss<AnySquares>{{Strided::of(x), Strided::of(target)}}, *total);
}

// Null unless whole teams can go through the classes.
const double* sum_over_classes(const Call& call, const ClassLoss& loss, std::int64_t items) {
  const auto is_adjacent = [&](const Strided& tensor) {
    return tensor.dtype == loss.x.dtype && tensor.strides[tensor.rank - 1] == 1;
  };
  if (!is_fast_float(loss.x.dtype) || !is_adjacent(loss.x) ||
      (loss.probabilities && !is_adjacent(loss.target)) ||
      (loss.weight.present && !is_adjacent(loss.weight))) {
    return nullptr;
  }
  call.note_path(classes_path);
  const KeepSum keep{scratch_for<double>(call, items)};
  visit_fast_float(loss.x.dtype, [&]<class T>(Tag<T>) {
    add_up(call, items, loss.classes, ClassTerms<T>{loss}, keep);
  });
  return keep.sums;
}

View classes_last(View view) {
  if (view.rank() < 2) return view;
  for (Dims* dims : {&view.shape, &view.strides}) {
    std::rotate(dims->begin() + 1, dims->begin() + 2, dims->end());
  }
  return view;
}

template <bool softmax>
void class_loss(const Call& call) {
  const View x = classes_last(floating_tensor(call, 0));
  const View target = call.tensor(1);
  const std::optional<View> weight = optional_tensor(call, 2);
  require(x.rank() > 0, "the input must have a dim of classes");
  Dims shape = x.shape;
  shape.erase(x.rank() - 1);
  const bool probabilities = softmax && target.shape == call.tensor(0).shape;
  const std::int64_t ignored = call.integer("ignore_index", -100);
  if (probabilities) {
    require(is_floating(target.dtype), "probabilities must be floating");
    require(ignored < 0, "probabilities have no index to ignore");
  } else {
    require(target.shape == shape, "the target must have the input's shape without the classes");
    require(target.dtype == i64 || target.dtype == u8, "the target must be i64");
  }
  require(!weight || (weight->shape == Dims{x.shape.back()} && weight->dtype == x.dtype),
          "weight must have a value of the input's dtype for each class");
  const double smoothing = real_attr(call, "label_smoothing", 0);
  require(smoothing >= 0 && smoothing <= 1, "label_smoothing must lie in [0, 1]");
  const DType dtype = probabilities ? promote(x.dtype, target.dtype) : x.dtype;
  const std::optional<WriteTotal> total = total_of(call, dtype);
  const std::int64_t items = shape.product();
  EachLoss<ClassLoss> each{
      {Strided::of(x), probabilities ? Strided::of(classes_last(target)) : Strided::flat(target),
       Strided::of(weight), x.shape.back(), ignored, smoothing, probabilities},
      total ? Strided{} : Strided::flat(call.result(dtype, shape))};
  if (softmax && x.numel() > 0) {
    // The result's dtype decides how exact these have to be.
    View scores = x;
    if (dtype == f64 && x.dtype != f64) {
      scores = scratch_tensor(call, f64, x.shape);
      copy_view(call, scores, x);
    }
    each.items.exponentials = Strided::of(row_exponentials(call, scores, 1U << (x.rank() - 1)));
    if (probabilities || smoothing != 0) {
      each.items.class_sums = sum_over_classes(call, each.items, items);
    }
  }
  call.note_path(items_path);
  total ? add_up(call, 1, items, each, *total) : for_each_index(call, items, each);
}

}  // namespace

Family loss_family() {
  return {{{"cross_entropy", class_loss<true>},
           {"nll_loss", class_loss<false>},
           {"mse_loss", mse_loss}},
          {items_path, squares_path, classes_path}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
