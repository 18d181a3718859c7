#include <opcert/reference/arrays/row_view.h>

#include <opcert/reference/arrays/cast.h>
#include <opcert/reference/arrays/rearrange.h>

#include <cstring>

namespace opcert {
namespace {

template <class Word>
void copy_strided(Array& to, std::int64_t at, const Array& from, std::int64_t first,
                  std::int64_t stride, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    std::memcpy(to.data() + (at + i) * sizeof(Word),
                from.data() + (first + i * stride) * sizeof(Word), sizeof(Word));
  }
}

}  // namespace

RowView::RowView(const Values& input, unsigned axes, Reading reading)
    : input_(input), reading_(reading) {
  const Layout own = Layout::row_major(input.shape());
  for (const bool along : {false, true}) {
    for (int dim = 0; dim < own.rank(); ++dim) {
      if (((axes >> dim & 1U) != 0) != along) continue;
      order_.shape.push_back(own.shape[dim]);
      order_.strides.push_back(own.strides[dim]);
      if (along) length_ *= own.shape[dim];
    }
  }
}

Array RowView::gather(std::int64_t begin, std::int64_t count) const {
  if (count > 0 && order_.is_contiguous()) return input_.read(begin, count);
  Array elements(input_.dtype(), count);
  std::int64_t at = 0;
  for_each_run(order_, begin, count, [&](auto first, auto stride, auto length) {
    const Array& all = input_.all();
    switch (size_of(all.dtype())) {
      case 1: copy_strided<std::uint8_t>(elements, at, all, first, stride, length); break;
      case 2: copy_strided<std::uint16_t>(elements, at, all, first, stride, length); break;
      case 4: copy_strided<std::uint32_t>(elements, at, all, first, stride, length); break;
      case 8: copy_strided<std::uint64_t>(elements, at, all, first, stride, length); break;
      default: copy_strided<std::complex<double>>(elements, at, all, first, stride, length);
    }
    at += length;
  });
  return elements;
}

Array RowView::read_cast(std::int64_t begin, std::int64_t count) const {
  const Array stored = gather(begin, count);
  const DType from = stored.dtype();
  switch (reading_.way) {
    case Reading::Way::cast_by_way_of_f32: return cast(cast(stored, f32), reading_.dtype);
    case Reading::Way::flushed:
      return cast(from_reals(from, flushed(from, to_reals(stored))), reading_.dtype);
    case Reading::Way::undefined_cast: {
      const std::vector<Leeway> leeways =
          expect_cast(stored, reading_.dtype, Accuracy::strict).element_leeway;
      Wholes undefined = Wholes::Zero(count);
      for (std::int64_t i = 0; i < std::ssize(leeways); ++i) {
        undefined[i] = (leeways[i] & leeway::unspecified) != 0 ? 1 : 0;
      }
      return from_wholes(boolean, undefined);
    }
    case Reading::Way::cast: break;
  }
  return cast(stored, reading_.dtype);
}

Reals RowView::real_part(const Array& elements) const {
  Reals values = to_reals(elements);
  if (!is_complex(elements.dtype())) return values;
  return values.reshaped(2, elements.size()).row(reading_.part).transpose();
}

unsigned named_axes(const Call& call) {
  if (!call.attrs.has("dim")) return ~0U;
  unsigned axes = 0;
  for (const std::int64_t dim : call.attrs.integers("dim")) {
    axes |= 1U << axis_from_front(dim, std::max(call.inputs[0].shape().size(), 1));
  }
  return axes;
}

Slab Slab::of(const Call& call) {
  const Dims& shape = call.inputs[0].shape();
  if (shape.empty()) return {};
  const int axis = axis_from_front(call.attrs.integer("dim"), shape.size());
  return {shape[axis], shape.product(axis + 1, shape.size())};
}

std::int64_t Slab::granule(const Call& call, int /*result*/) {
  const Slab slab = of(call);
  return slab.length * slab.inner;
}

}  // namespace opcert
