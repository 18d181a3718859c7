// roll, fft_fftshift and fft_ifftshift: each axis turns, and what leaves its end enters its start.
#include <opcert/reference/arrays/cast.h>
#include <opcert/reference/arrays/rearrange.h>
#include <opcert/reference/families.h>

#include <numeric>

namespace opcert {
namespace {

// How far each axis of a shape has turned toward its end.
class Turns {
 public:
  explicit Turns(const Dims& shape) : shape_(shape), steps_(Dims::filled(shape.size(), 0)) {}

  void add(std::int64_t dim, std::int64_t shift) {
    const int axis = axis_from_front(dim, shape_.size());
    const std::int64_t extent = shape_[axis];
    steps_[axis] = (steps_[axis] + shift % extent + extent) % extent;
  }

  Expected expect(const Call& call, const Range& range) const {
    std::vector<AxisPicks> axes;
    axes.reserve(shape_.size());
    for (int axis = 0; axis < shape_.size(); ++axis) {
      const std::int64_t steps = steps_[axis];
      const Pick head{.from = 0, .length = shape_[axis] - steps};
      const Pick tail{.from = head.length, .length = steps};
      axes.push_back(steps == 0 ? AxisPicks{head} : AxisPicks{tail, head});
    }
    const Array values = rearrange(call.inputs[0], shape_, axes, range);
    return expect_cast(values, call.stored[0], call.accuracy);
  }

 private:
  Dims shape_;
  Dims steps_;
};

Expected expect_roll(const Call& call, const Range& range) {
  const Values& input = call.inputs[0];
  const Integers shifts = call.attrs.integers("shifts");
  const Integers dims = call.attrs.has("dims") ? call.attrs.integers("dims") : Integers{};
  const bool flat = dims.empty() || input.shape().empty();
  Turns turns(flat ? Dims{input.size()} : input.shape());
  for (std::size_t i = 0; i < shifts.size(); ++i) turns.add(flat ? 0 : dims[i], shifts[i]);
  return turns.expect(call, range);
}

// fftshift turns each axis on by half its extent, rounded down, and ifftshift turns it back.
template <int Direction>
Expected expect_fft_shift(const Call& call, const Range& range) {
  const Dims& shape = call.inputs[0].shape();
  Integers dims(shape.size());
  std::iota(dims.begin(), dims.end(), 0);
  if (call.attrs.has("dim") && !shape.empty()) dims = call.attrs.integers("dim");
  Turns turns(shape);
  for (const std::int64_t dim : dims) {
    turns.add(dim, Direction * (shape[axis_from_front(dim, shape.size())] / 2));
  }
  return turns.expect(call, range);
}

}  // namespace

std::vector<Reference> shift_references() {
  return {{"roll", expect_roll},
          {"fft_fftshift", expect_fft_shift<1>},
          {"fft_ifftshift", expect_fft_shift<-1>}};
}

}  // namespace opcert
