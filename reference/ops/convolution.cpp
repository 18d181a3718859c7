// The convolutions and their transposes: each element is the dot product of a filter and the patch
// of the input that its taps meet.
#include <opcert/reference/arrays/take.h>
#include <opcert/reference/bounds/products.h>
#include <opcert/reference/families.h>
#include <opcert/specs/ops/window.h>
#include <opcert/specs/strfmt.h>

namespace opcert {
namespace {

// A plane is one channel of one image, and a block the planes of one group.
class Convolution {
 public:
  explicit Convolution(const Call& call)
      : call_(call),
        transposed_(call.attrs.has("output_padding")),
        groups_(call.attrs.integer("groups")) {
    const Dims& weight = call.inputs[1].shape();
    const Dims& result = call.results[0].shape;
    const int rank = weight.size() - 2;
    taps_ = Dims(std::span(weight.begin() + 2, rank));
    places_ = Dims(std::span(result.end() - rank, rank));
    slides_ = *slides_of(call.inputs[0].shape(), taps_, call.attrs);
    channels_ = transposed_ ? weight[0] / groups_ : weight[1];
    filters_ = transposed_ ? weight[1] : weight[0] / groups_;
    for (const Slide& slide : slides_) plane_ *= slide.extent;
  }

  static std::int64_t granule(const Call& call, int result) {
    const Dims& shape = call.results[result].shape;
    return shape.product(shape.size() - call.inputs[1].shape().size() + 2, shape.size());
  }

  Expected expect(const Range& range) const {
    constexpr std::int64_t most_terms = 1 << 16;
    const std::int64_t places = places_.product();
    const std::int64_t length = channels_ * taps_.product();
    const std::int64_t first = range.begin / places;
    const std::int64_t end = first + range.count / places;
    const std::int64_t block = channels_ * plane_;
    const std::int64_t skipped = first / filters_;
    const Reals input = to_reals(
        call_.inputs[0].read(skipped * block, ((end - 1) / filters_ + 1 - skipped) * block));
    const Eigen::MatrixXd weights = filter_columns();
    const Reals biases = biases_of(first, end);
    ProductForm form{.dtype = call_.results[0].dtype,
                     .accuracy = call_.accuracy,
                     .beta = call_.inputs[2].is_absent() ? 0.0 : 1.0,
                     .stores_dot = true,
                     .skips_zeros = true,
                     .scatters = transposed_};

    Estimates estimates(call_, range.count);
    Eigen::MatrixXd patches;
    for (std::int64_t place = 0, some = 0; place < places; place += some) {
      some = std::min(places - place, 16 + most_terms / length);
      const Wholes sources = sources_of(place, some);
      patches.resize(length, some);
      for (std::int64_t row = first, count = 0; row < end; row += count) {
        count = std::min(filters_ - row % filters_, end - row);
        const RealRow own(input.data() + (row / filters_ - skipped) * block, block);
        gather_patches(own, sources, patches);
        if (form.accuracy == Accuracy::fast)
          form.transformed_size = own.abs().maxCoeff<Eigen::PropagateNaN>();
        estimate_products(form, weights.middleCols(row % weights.cols(), count), patches, biases,
                          (row - first) * places + place, places, estimates);
      }
    }
    return estimates.expected();
  }

 private:
  // A column for each channel of the result, which runs over the channels of a group and the taps.
  Eigen::MatrixXd filter_columns() const {
    const std::int64_t taps = taps_.product();
    const Reals given = to_reals(call_.inputs[1].all());
    if (!transposed_) return given.reshaped(channels_ * taps, groups_ * filters_);
    Eigen::MatrixXd columns(channels_ * taps, groups_ * filters_);
    for (std::int64_t i = 0; i < groups_ * channels_ * filters_; ++i) {
      const std::int64_t channel = i / filters_;
      columns.col(channel / channels_ * filters_ + i % filters_)
          .segment(channel % channels_ * taps, taps) = given.segment(i * taps, taps);
    }
    return columns;
  }

  Reals biases_of(std::int64_t first, std::int64_t end) const {
    const std::int64_t places = places_.product();
    Reals biases = Reals::Zero((end - first) * places);
    if (call_.inputs[2].is_absent()) return biases;
    const Reals given = to_reals(call_.inputs[2].all());
    for (std::int64_t row = first; row < end; ++row) {
      biases.segment((row - first) * places, places) = given[row % given.size()];
    }
    return biases;
  }

  // The element of the input that a tap meets for a place of the result; negative for none.
  std::int64_t source(const Slide& slide, std::int64_t place, std::int64_t tap) const {
    std::int64_t at = place * slide.stride - slide.padding + tap * slide.dilation;
    if (transposed_) {
      const std::int64_t spread = place + slide.padding - tap * slide.dilation;
      at = spread % slide.stride == 0 ? spread / slide.stride : -1;
    }
    return at < slide.extent ? at : -1;
  }

  // For some places, and each tap of theirs: the position in a plane.
  Wholes sources_of(std::int64_t first, std::int64_t count) const {
    const std::int64_t taps = taps_.product();
    Wholes sources(count * taps);
    for (std::int64_t i = 0; i < count; ++i) {
      const Dims place = unravel(first + i, places_);
      auto own = sources.segment(i * taps, taps);
      own[0] = 0;
      std::int64_t known = 1;
      std::int64_t step = 1;
      for (int dim = taps_.size() - 1; dim >= 0; --dim) {
        for (std::int64_t tap = taps_[dim] - 1; tap >= 0; --tap) {
          const std::int64_t at = source(slides_[dim], place[dim], tap);
          own.segment(tap * known, known) = own.head(known) + (at < 0 ? nowhere : at * step);
        }
        known *= taps_[dim];
        step *= slides_[dim].extent;
      }
    }
    return sources;
  }

  void gather_patches(const RealRow& block, const Wholes& sources, Eigen::MatrixXd& patches) const {
    const std::int64_t taps = taps_.product();
    double* next = patches.data();
    for (std::int64_t i = 0; i < patches.cols(); ++i) {
      for (std::int64_t channel = 0; channel < channels_; ++channel) {
        for (const std::int64_t at : std::span(sources.data() + i * taps, taps)) {
          *next++ = at < 0 ? 0 : block[channel * plane_ + at];
        }
      }
    }
  }

  const Call& call_;
  bool transposed_;
  std::int64_t groups_;
  std::int64_t channels_;  // of the input, in a group
  std::int64_t filters_;   // and of the result
  std::int64_t plane_ = 1;
  Dims taps_;
  Dims places_;  // of a plane of the result
  std::vector<Slide> slides_;
};

Expected expect_convolution(const Call& call, const Range& range) {
  return Convolution(call).expect(range);
}

}  // namespace

std::vector<Reference> convolution_references() {
  std::vector<Reference> all;
  for (const char* kind : {"conv", "conv_transpose"}) {
    for (const int rank : {1, 2, 3}) {
      all.push_back({strfmt("{}{}d", kind, rank), expect_convolution, Convolution::granule});
    }
  }
  return all;
}

}  // namespace opcert
