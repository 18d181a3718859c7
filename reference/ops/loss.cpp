// cross_entropy, nll_loss and mse_loss: a loss for each item, and then their sum or mean. As in
// PyTorch, a log-probability, a difference and an item's loss may be rounded to the input's dtype.
#include <opcert/reference/arrays/rearrange.h>
#include <opcert/reference/bounded.h>
#include <opcert/reference/bounds/softmax.h>
#include <opcert/reference/bounds/terms.h>
#include <opcert/reference/families.h>
#include <opcert/specs/rules.h>

namespace opcert {
namespace {

// Takes the items' losses in order, and gives the call's result.
template <class T>
class Losses {
 public:
  Losses(const Call& call, const Range& range)
      : call_(call), reduction_(call.attrs.text("reduction")), results_(call, range.count) {}

  bool keeps_items() const { return reduction_ == "none"; }

  // `share` is what the item adds to the divisor of a mean.
  void add(const Bounded<T>& loss, double share) {
    const T size = std::abs(loss.value());
    const T error = loss.error() + (std::isfinite(size) ? 8 * narrow_ * size : 0);
    if (keeps_items())
      return results_.set(count_++, Estimate<T>{loss.value(), error, loss.leeway()});
    ++count_;
    const auto term = static_cast<double>(loss.value());
    sum_.add(term);
    shares_.add(share);
    leeway_ |= loss.leeway();
    // The result may fit a double although this term does not.
    if (std::isfinite(size) && !std::isfinite(term)) leeway_ |= leeway::unspecified;
    if (std::isfinite(term)) error_ += error + std::abs(loss.value() - term);
    const Bounded<T> stored = may_round_to(dtype_, loss);
    leeway_ |= stored.leeway() & leeway::or_infinity;
    if (stored.value() != round_to(dtype_, term) || loss.error() > 0) {
      error_ += stored.error() - loss.error();
    }
  }

  Expected expected() {
    if (keeps_items()) return results_.expected();
    const bool averages = reduction_ == "mean";
    Estimate<T> total = sum_.sum();
    // A mean's terms may be divided first.
    if (averages && count_ > 0) total.error = sum_.mean(count_).error * count_;
    Bounded<T> result(total.value, total.error + error_, call_.accuracy);
    if (averages) {
      const Estimate<T> divisor = shares_.sum();
      result = kept(result) / kept({divisor.value, divisor.error, call_.accuracy});
      if (divisor.leeway != leeway::none) leeway_ |= leeway::unspecified;
    }
    leeway_ |= total.leeway | result.leeway();
    if ((leeway_ & leeway::or_infinity) != 0) leeway_ |= overflowed;
    results_.set(0, Estimate<T>{result.value(), result.error(), leeway_});
    return results_.expected();
  }

 private:
  Bounded<T> kept(const Bounded<T>& sum) const {
    return narrow_ > 0 ? may_round_to(dtype_, sum) : sum;
  }

  const Call& call_;
  DType dtype_ = call_.results[0].dtype;
  T narrow_ = narrow_unit(dtype_, call_.accuracy);
  std::string reduction_;
  Estimates results_;
  std::int64_t count_ = 0;
  SumOfTerms<T> sum_{call_.accuracy};
  SumOfTerms<T> shares_{call_.accuracy};
  T error_ = 0;  // of the terms themselves
  Leeway leeway_ = leeway::none;
};

template <class T>
Expected expect_squared_errors(const Call& call, const Range& range) {
  constexpr std::int64_t piece = 8192;
  const Dims shape = *broadcast_shapes(call.inputs[0].shape(), call.inputs[1].shape());
  Losses<T> losses(call, range);
  const Range items = losses.keeps_items() ? range : Range{.count = shape.product()};
  for (std::int64_t done = 0; done < items.count; done += piece) {
    const Range part{.begin = items.begin + done, .count = std::min(piece, items.count - done)};
    const BoundedArray<T> x = bounded<T>(broadcast(call.inputs[0], shape, part), call.accuracy);
    const BoundedArray<T> y = bounded<T>(broadcast(call.inputs[1], shape, part), call.accuracy);
    for (std::int64_t i = 0; i < part.count; ++i) {
      const Bounded<T> difference = may_round_to(call.results[0].dtype, x[i] - y[i]);
      losses.add(difference * difference, 1);
    }
  }
  return losses.expected();
}

// The loss of one item, from its row of scores.
template <class T>
class ClassLoss {
 public:
  ClassLoss(const Call& call, std::int64_t classes)
      : dtype_(call.results[0].dtype),
        accuracy_(call.accuracy),
        from_scores_(call.attrs.has("label_smoothing")),
        smoothing_(from_scores_ ? call.attrs.number("label_smoothing") : 0),
        softmax_(dtype_, accuracy_) {
    if (!call.inputs[2].is_absent()) weights_ = bounded<T>(call.inputs[2].all(), accuracy_);
    spread_ = Bounded<T>(smoothing_) / classes;
  }

  double weight(std::int64_t c) const { return weights_.size() > 0 ? weights_[c].value() : 1; }

  Bounded<T> of_class(const RealRow& row, std::int64_t chosen) {
    if (from_scores_) softmax_.load(row);
    const Bounded<T> own = surprise(row, chosen);
    if (smoothing_ == 0) return own;
    const Bounded<T> rest = (1 - Bounded<T>(smoothing_)) * own;
    // The classes' losses may be added up before they are scaled, and overflow then.
    const Bounded<T> unscaled = over_classes(row, [](auto) { return Bounded<T>(1); });
    if ((unscaled.leeway() & leeway::or_infinity) != 0) return rest + spread_ * unscaled;
    return rest + over_classes(row, [&](auto) { return spread_; });
  }

  Bounded<T> of_probabilities(const RealRow& row, const Reals& given) {
    softmax_.load(row);
    const Bounded<T> rest = 1 - Bounded<T>(smoothing_);
    return over_classes(row, [&](std::int64_t c) {
      const Bounded<T> share(given[c], 0, accuracy_);
      return smoothing_ == 0 ? share : rest * share + spread_;
    });
  }

 private:
  Bounded<T> surprise(const RealRow& row, std::int64_t c) const {
    const T flushed = accuracy_ == Accuracy::fast ? Precision<T>::least_normal : 0;
    Bounded<T> plain(-row[c], std::abs(row[c]) < flushed ? flushed : 0, accuracy_);
    if (from_scores_) {
      const Estimate<T> logarithm = softmax_.log_probability(row[c]);
      plain = may_round_to(dtype_, Bounded<T>(-logarithm.value, logarithm.error, accuracy_));
    }
    return weights_.size() > 0 ? weights_[c] * plain : plain;
  }

  // The scores may be summed before their logsumexp is taken off.
  template <class Share>
  Bounded<T> over_classes(const RealRow& row, Share share) const {
    Bounded<T> sum = 0;
    T mass = 0;
    T shares = 0;
    for (std::int64_t c = 0; c < row.size(); ++c) {
      const Bounded<T> factor = share(c);
      const Bounded<T> term = factor * surprise(row, c);
      sum += term;
      mass += std::abs(term.value());
      shares += std::abs(factor.value() * weight(c));
    }
    const T offset = shares * std::abs(row.maxCoeff());
    const T error = 2 * (row.size() + 1) * Precision<T>::unit * offset +
                    8 * narrow_unit(dtype_, accuracy_) * mass;
    return std::isfinite(error) ? sum + Bounded<T>(0, error) : sum;
  }

  DType dtype_;
  Accuracy accuracy_;
  bool from_scores_;  // else the input holds log-probabilities
  double smoothing_;
  Softmax<T> softmax_;
  Bounded<T> spread_;  // what smoothing gives each class
  BoundedArray<T> weights_;
};

template <class T>
Expected expect_class_losses(const Call& call, const Range& range) {
  const Values& input = call.inputs[0];
  const Values& target = call.inputs[1];
  const unsigned axis = input.shape().size() > 1 ? 2 : 1;
  const RowView rows(input, axis, {input.dtype()});
  const std::int64_t classes = rows.length();
  Losses<T> losses(call, range);
  ClassLoss<T> loss(call, classes);
  const Range items = losses.keeps_items() ? range : Range{.count = input.size() / classes};
  if (is_floating(target.dtype())) {
    const RowView given(target, axis, {target.dtype()});
    rows.for_each<double>(items.begin, items.count, [&](std::int64_t i, const RealRow& row) {
      const Reals shares = given.read<double>((items.begin + i) * classes, classes);
      losses.add(loss.of_probabilities(row, shares), 1);
    });
    return losses.expected();
  }
  const Wholes chosen = to_wholes(target.read(items.begin, items.count));
  const std::int64_t ignored = call.attrs.integer("ignore_index");
  rows.for_each<double>(items.begin, items.count, [&](std::int64_t i, const RealRow& row) {
    if (chosen[i] == ignored) return losses.add(0, 0);
    losses.add(loss.of_class(row, chosen[i]), loss.weight(chosen[i]));
  });
  Expected expected = losses.expected();
  if (input.shape().size() > 1 || call.attrs.text("reduction") != "mean") return expected;
  // Without a batch there is nothing to average, and PyTorch on CUDA does not divide.
  if (chosen[0] == ignored) {
    expected.alternatives.push_back(from_reals(call.results[0].dtype, Reals::Zero(1)));
  } else if (!std::isfinite(loss.weight(chosen[0]))) {
    expected.leeway |= leeway::unspecified;
  }
  return expected;
}

Expected expect_loss(const Call& call, const Range& range) {
  return in_higher_precision(call.results[0].dtype, [&]<class T>(T) {
    return call.attrs.has("ignore_index") ? expect_class_losses<T>(call, range)
                                          : expect_squared_errors<T>(call, range);
  });
}

}  // namespace

std::vector<Reference> loss_references() {
  return {{"cross_entropy", expect_loss}, {"nll_loss", expect_loss}, {"mse_loss", expect_loss}};
}

}  // namespace opcert
