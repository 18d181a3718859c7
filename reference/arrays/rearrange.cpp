#include <opcert/reference/arrays/rearrange.h>

#include <opcert/reference/arrays/blocks.h>

#include <algorithm>

namespace opcert {
namespace {

// What is left of the pick that makes slice `index` of the result.
Pick pick_from(const AxisPicks& axis, std::int64_t index) {
  auto pick = axis.begin();
  for (; index >= pick->length; ++pick) index -= pick->length;
  return {pick->from + (pick->repeated ? 0 : index), pick->length - index, pick->repeated};
}

// On (outer, axis, inner) views: applies one pick to each of `outer` rows.
void copy_pick(Array& to, Rows to_rows, const Array& from, Rows from_rows, const Pick& pick,
               std::int64_t outer, std::int64_t inner) {
  from_rows.begin += pick.from * inner;
  const std::int64_t width = pick.length * inner;
  std::int64_t done = pick.repeated ? std::min(inner, width) : width;
  copy_block(to, to_rows, from, from_rows, outer, done);
  // A repeated slice doubles until it fills its place.
  for (; done < width; done *= 2) {
    copy_block(to, {to_rows.begin + done, to_rows.pitch}, to, to_rows, outer,
               std::min(done, width - done));
  }
}

class Rearranger {
 public:
  Rearranger(const Values& input, const Dims& input_shape, const std::vector<AxisPicks>& axes)
      : input_(input), input_shape_(input_shape), axes_(axes) {
    for (const AxisPicks& axis : axes) {
      shape_.push_back(0);
      for (const Pick& pick : axis) shape_.back() += pick.length;
    }
  }

  // Each step takes the largest box that starts at `index`: some slices along one dim, whole in all
  // later dims.
  Array read(const Range& range) const {
    Array result(input_.dtype(), range.count);
    const int rank = shape_.size();
    for (std::int64_t done = 0; done < range.count;) {
      const std::int64_t index = range.begin + done;
      const std::int64_t left = range.count - done;
      int dim = rank - 1;
      std::int64_t slice = 1;
      while (dim > 0 && index % (slice * shape_[dim]) == 0 && slice * shape_[dim] <= left) {
        slice *= shape_[dim--];
      }

      const Dims position = unravel(index, shape_);
      Dims source = Dims::filled(rank, 0);
      for (int d = 0; d <= dim; ++d) source[d] = pick_from(axes_[d], position[d]).from;
      const Pick pick = pick_from(axes_[dim], position[dim]);
      const std::int64_t slices = std::min(pick.length, left / slice);

      const Array box = whole_slices(ravel(source, input_shape_), dim, pick.repeated ? 1 : slices);
      copy_pick(result, {done, 0}, box, {}, {0, slices, pick.repeated}, 1, slice);
      done += slices * slice;
    }
    return result;
  }

 private:
  // `count` slices of the input along `dim`, rearranged in every later dim.
  Array whole_slices(std::int64_t begin, int dim, std::int64_t count) const {
    const int rank = shape_.size();
    Array values = input_.read(begin, count * input_shape_.product(dim + 1, rank));
    for (int axis = rank - 1; axis > dim; --axis) {
      const Pick& first = axes_[axis].front();
      const bool unchanged = shape_[axis] == input_shape_[axis] && first.length == shape_[axis] &&
                             (!first.repeated || first.length == 1);
      if (unchanged) continue;
      const std::int64_t outer = count * input_shape_.product(dim + 1, axis);
      const std::int64_t inner = shape_.product(axis + 1, rank);
      Array moved(values.dtype(), outer * shape_[axis] * inner);
      Rows place{0, shape_[axis] * inner};
      for (const Pick& pick : axes_[axis]) {
        copy_pick(moved, place, values, {0, input_shape_[axis] * inner}, pick, outer, inner);
        place.begin += pick.length * inner;
      }
      values = moved;
    }
    return values;
  }

  const Values& input_;
  const Dims& input_shape_;
  const std::vector<AxisPicks>& axes_;
  Dims shape_;
};

}  // namespace

Array rearrange(const Values& input, const Dims& input_shape, const std::vector<AxisPicks>& axes,
                const Range& range) {
  if (axes.empty()) return input.read(0, 1);
  return Rearranger(input, input_shape, axes).read(range);
}

Array broadcast(const Values& input, const Dims& shape, const Range& range) {
  if (input.size() == shape.product()) return input.read(range.begin, range.count);
  Dims input_shape = input.shape();
  while (input_shape.size() < shape.size()) input_shape.insert(0, 1);
  std::vector<AxisPicks> axes;
  axes.reserve(shape.size());
  for (int dim = 0; dim < shape.size(); ++dim) {
    axes.push_back({{.length = shape[dim], .repeated = input_shape[dim] == 1}});
  }
  return rearrange(input, input_shape, axes, range);
}

}  // namespace opcert
