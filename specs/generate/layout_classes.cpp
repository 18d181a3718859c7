#include <opcert/specs/generate/layout_classes.h>

#include <algorithm>
#include <numeric>

namespace opcert {
namespace {

std::int64_t round_up(std::int64_t value, std::int64_t step) {
  return (value + step - 1) / step * step;
}

std::int64_t aligned_elements(DType dtype, const Domain& domain) {
  return std::max<std::int64_t>(domain.alignment / size_of(dtype), 1);
}

class Arranger {
 public:
  Arranger(const Dims& shape, DType dtype, const Domain& domain, Random& random)
      : base_(Layout::row_major(shape)),
        last_(shape.size() - 1),
        vector_(std::max<std::int64_t>(16 / size_of(dtype), aligned_elements(dtype, domain))),
        aligned_(aligned_elements(dtype, domain)),
        random_(random) {}

  Layout make(LayoutClass layout_class) {
    const Dims& shape = base_.shape;
    switch (layout_class) {
      case LayoutClass::unit_dim_strides: return unit_dim_strides();
      case LayoutClass::padded_odd: {
        const std::int64_t pitch = round_up(shape[last_] + random_.between(1, 3), aligned_);
        return base_.padded(last_, pitch - shape[last_] + (pitch % vector_ == 0 ? aligned_ : 0));
      }
      case LayoutClass::padded_aligned:
        return base_.padded(last_, round_up(shape[last_] + 1, vector_) - shape[last_]);
      case LayoutClass::padded_all: return padded_all();
      case LayoutClass::stepped_outer: return stepped(base_, outer_dim());
      case LayoutClass::permuted_outer: return base_.permuted(shuffled(last_));
      case LayoutClass::window: return base_.windowed(outer_dim(), last_);
      case LayoutClass::transposed: return transposed();
      case LayoutClass::transposed_padded: {
        const int dim = std::max(last_ - 1, 0);
        return transposed().padded(dim, round_up(shape[dim] + 1, vector_) - shape[dim]);
      }
      case LayoutClass::transposed_stepped: return stepped(transposed(), 0);
      case LayoutClass::column_major: return Layout::column_major(shape);
      case LayoutClass::channels_last: return Layout::channels_last(shape);
      case LayoutClass::permuted: return base_.permuted(shuffled(last_ + 1));
      case LayoutClass::stepped_inner: return stepped(base_, last_);
      case LayoutClass::interleaved: return interleaved();
      case LayoutClass::broadcast_inner: return base_.broadcast(last_);
      case LayoutClass::broadcast_outer: return base_.broadcast(outer_dim());
      case LayoutClass::broadcast_all: return Layout::strided(shape, Dims::filled(last_ + 1, 0));
      case LayoutClass::composed: return composed();
      case LayoutClass::flipped_inner: return base_.flipped(last_);
      case LayoutClass::flipped_outer:
        return (random_.chance(0.7) ? base_ : composed()).flipped(outer_dim());
      case LayoutClass::span_past_31_bits: return far_apart((std::int64_t{1} << 31) - 256);
      case LayoutClass::stride_past_32_bits: return far_apart((std::int64_t{1} << 32) + 256);
      case LayoutClass::contiguous:
      case LayoutClass::like_first:
      case LayoutClass::like_first_sliced: break;
    }
    return base_;
  }

 private:
  // A dim before the last; one of extent above 1 if there is any.
  int outer_dim() {
    Dims long_ones;
    for (int dim = 0; dim < last_; ++dim) {
      if (base_.shape[dim] > 1) long_ones.push_back(dim);
    }
    return long_ones.empty() ? 0 : static_cast<int>(random_.pick(long_ones));
  }

  // The dims in order, but for the first `count`, which are in another.
  Dims shuffled(int count) {
    Dims order = base_.shape;
    std::iota(order.begin(), order.end(), 0);
    std::span<std::int64_t> part(order.data(), count);
    while (count > 1 && std::ranges::is_sorted(part)) random_.shuffle(part);
    return order;
  }

  Layout transposed() {
    Dims order = shuffled(0);
    if (last_ > 0) std::swap(order[last_ - 1], order[last_]);
    return base_.permuted(order);
  }

  Layout stepped(const Layout& layout, int dim) {
    return layout.stepped(dim, random_.pick({2, 2, 3}));
  }

  Layout unit_dim_strides() {
    Layout layout = base_;
    for (int dim = 0; dim <= last_; ++dim) {
      if (layout.shape[dim] != 1) continue;
      layout.strides[dim] = aligned_ * random_.pick({0, 1, 2, 7, 1000, 12345});
    }
    return layout;
  }

  Layout padded_all() const {
    Layout layout = base_;
    for (int dim = last_ - 1; dim >= 0; --dim) {
      const std::int64_t inside = std::max<std::int64_t>(layout.shape[dim + 1], 1);
      layout.strides[dim] = round_up(layout.strides[dim + 1] * inside + 1, aligned_);
    }
    return layout;
  }

  // Strides n and n + 1, for a last extent of n: no address comes twice, yet rows cross.
  Layout interleaved() const {
    const std::int64_t columns = base_.shape[last_];
    if (last_ == 0 || columns < 2 || columns > 64 || base_.shape[last_ - 1] < 3) return base_;
    Layout layout = base_;
    layout.strides[last_] = columns + 1;
    std::int64_t reach = (base_.shape[last_ - 1] + columns) * columns;
    for (int dim = last_ - 2; dim >= 0; --dim) {
      layout.strides[dim] = reach;
      reach *= std::max<std::int64_t>(layout.shape[dim], 1);
    }
    return layout;
  }

  Layout composed() {
    Layout layout = base_.permuted(shuffled(last_ + 1));
    layout = stepped(layout, random_.below(last_ + 1));
    const int padded = random_.below(last_ + 1);
    return layout.padded(padded, random_.between(0, 2));
  }

  // The first dim that has three elements gets the stride, so that even one below 2^31 overflows.
  Layout far_apart(std::int64_t stride) const {
    Layout layout = base_;
    const auto* dim = std::ranges::find_if(layout.shape, [](auto extent) { return extent > 2; });
    if (dim != layout.shape.end()) layout.strides[dim - layout.shape.begin()] = stride;
    return layout;
  }

  Layout base_;
  int last_;
  std::int64_t vector_;   // elements in 16 bytes
  std::int64_t aligned_;  // elements in the domain's alignment
  Random& random_;
};

}  // namespace

bool admits(const Domain& domain, LayoutClass layout_class) {
  switch (domain.layouts) {
    case Layouts::any: return true;
    case Layouts::non_negative:
      return layout_class != LayoutClass::flipped_inner &&
             layout_class != LayoutClass::flipped_outer;
    case Layouts::unit_inner:
      return layout_class <= LayoutClass::window || layout_class == LayoutClass::like_first ||
             layout_class >= LayoutClass::span_past_31_bits;
    case Layouts::contiguous: break;
  }
  return layout_class <= LayoutClass::unit_dim_strides;
}

bool is_writable(LayoutClass layout_class) {
  return layout_class != LayoutClass::window &&
         (layout_class < LayoutClass::broadcast_inner || layout_class > LayoutClass::broadcast_all);
}

std::optional<Layout> arrange(LayoutClass layout_class, const Dims& shape, DType dtype,
                              const Domain& domain, Random& random) {
  const Layout plain = Layout::row_major(shape);
  if (layout_class == LayoutClass::contiguous) return plain;
  if (shape.empty()) return std::nullopt;
  const Layout layout = Arranger(shape, dtype, domain, random).make(layout_class);
  const bool any_change_counts =
      layout_class == LayoutClass::unit_dim_strides || plain.numel() == 0;
  if (any_change_counts ? layout == plain : layout.is_contiguous()) return std::nullopt;
  return layout;
}

std::int64_t draw_offset(DType dtype, const Domain& domain, Random& random) {
  return std::max<std::int64_t>(domain.first_element_alignment() / size_of(dtype), 1) *
         random.pick({1, 1, 1, 2, 3, 4, 5, 8, 16, 67});
}

}  // namespace opcert
