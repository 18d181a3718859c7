// cross_entropy, nll_loss and mse_loss. A target outside the classes is ignored.
#include <opcert/kernels/layers/plain.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

struct SquaredError {
  __device__ double loss(std::int64_t item) const {
    const double difference = x.read(x.offset(item)) - target.read(target.offset(item));
    return difference * difference;
  }
  __device__ double share(std::int64_t /*item*/) const { return 1; }

  Strided x;
  Strided target;
};

// The classes are the last dim of `x`, and of a target that holds probabilities.
struct ClassLoss {
  __device__ std::int64_t class_of(std::int64_t item) const {
    const auto chosen = target.read<std::int64_t>(target.offset(item));
    return chosen == ignored || chosen >= classes ? -1 : chosen;
  }
  __device__ double share(std::int64_t item) const {
    if (probabilities) return 1;
    const std::int64_t chosen = class_of(item);
    return chosen < 0 ? 0 : weight.at_or(chosen, 1);
  }

  __device__ double loss(std::int64_t item) const {
    const std::int64_t chosen = probabilities ? 0 : class_of(item);
    if (chosen < 0) return 0;
    const int last = x.rank - 1;
    const std::int64_t row = x.offset(item, 0, last);
    const auto score = [&](std::int64_t c) { return x.read(row + c * x.strides[last]); };
    double top = 0;
    double logarithm = 0;
    if (softmax) {
      top = -INFINITY;
      for (std::int64_t c = 0; c < classes; ++c) top = fmax(top, score(c));
      for (std::int64_t c = 0; c < classes; ++c) logarithm += exp(score(c) - top);
      logarithm = log(logarithm);
    }
    const auto surprise = [&](std::int64_t c) {
      return weight.at_or(c, 1) * (top - score(c) + logarithm);
    };
    double sum = probabilities ? 0 : (1 - smoothing) * surprise(chosen);
    if (!probabilities && smoothing == 0) return sum;
    const std::int64_t wanted = probabilities ? target.offset(item, 0, last) : 0;
    for (std::int64_t c = 0; c < classes; ++c) {
      const double given = probabilities ? target.read(wanted + c * target.strides[last]) : 0;
      sum += ((1 - smoothing) * given + smoothing / classes) * surprise(c);
    }
    return sum;
  }

  Strided x;
  Strided target;
  Strided weight;
  std::int64_t classes;
  std::int64_t ignored;
  double smoothing;
  bool softmax;
  bool probabilities;
};

template <class Items>
struct EachLoss {
  __device__ void operator()(std::int64_t item) const {
    out.write(out.offset(item), items.loss(item));
  }
  // As terms of two rows: the losses, and what their mean is divided by.
  __device__ double operator()(std::int64_t row, std::int64_t item) const {
    return row == 0 ? items.loss(item) : items.share(item);
  }

  Items items;
  Strided out;
};

struct Reduced {
  __device__ void operator()(std::int64_t /*index*/) const {
    out.write(0, averages ? sums[0] / sums[1] : sums[0]);
  }

  const double* sums;
  bool averages;
  Strided out;
};

template <class Items>
void reduce_losses(const Call& call, const Items& items, DType dtype, const Dims& shape) {
  const std::string_view reduction = text_attr(call, "reduction", "mean");
  const bool averages = reduction == "mean";
  require(averages || reduction == "sum" || reduction == "none",
          "reduction must be mean, sum or none");
  const Strided out = Strided::of(call.result(dtype, reduction == "none" ? shape : Dims{}));
  const EachLoss<Items> each{items, out};
  if (reduction == "none") return for_each_index(call, shape.product(), each);
  for_each_index(call, 1, Reduced{add_up(call, 2, shape.product(), each), averages, out});
}

void mse_loss(const Call& call) {
  const View x = floating_tensor(call, 0);
  const View target = floating_tensor(call, 1);
  const Dims shape = broadcast_shapes(x.shape, target.shape);
  const SquaredError items{Strided::of(x.expanded(shape)), Strided::of(target.expanded(shape))};
  reduce_losses(call, items, promote(x.dtype, target.dtype), shape);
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
  const ClassLoss items{Strided::of(x),
                        Strided::of(probabilities ? classes_last(target) : target),
                        Strided::of(weight),
                        x.shape.back(),
                        ignored,
                        smoothing,
                        softmax,
                        probabilities};
  reduce_losses(call, items, probabilities ? promote(x.dtype, target.dtype) : x.dtype, shape);
}

}  // namespace

Family loss_family() {
  return {{{"cross_entropy", class_loss<true>},
           {"nll_loss", class_loss<false>},
           {"mse_loss", mse_loss}},
          {}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
