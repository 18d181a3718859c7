#include <opcert/specs/layout.h>

#include <opcert/specs/strfmt.h>

#include <cstdlib>
#include <numeric>
#include <vector>

namespace opcert {
namespace {

constexpr std::int64_t most_enumerated = std::int64_t{1} << 22;

Dims identity(int rank) {
  Dims order = Dims::filled(rank, 0);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

void check_dim(const Layout& layout, std::int64_t dim) {
  if (dim < 0 || dim >= layout.rank()) {
    throw Error(strfmt("dim {} is out of range for shape [{}]", dim, to_string(layout.shape)));
  }
}

// `layout` with other strides, and its lowest address where it was.
Layout restrided(const Layout& layout, const Dims& strides) {
  return Layout::strided(layout.shape, strides).shifted(layout.span_begin());
}

// Makes `dim` take `new_extent / extent` times the room that it did, moving the outer dims apart.
Dims widened(const Layout& layout, int dim, std::int64_t new_extent) {
  Dims strides = layout.strides;
  const std::int64_t extent = std::max<std::int64_t>(layout.shape[dim], 1);
  for (const std::int64_t outer : layout.memory_order()) {
    if (outer == dim) break;
    const std::int64_t size = (std::abs(strides[outer]) * new_extent + extent - 1) / extent;
    strides[outer] = strides[outer] < 0 ? -size : size;
  }
  return strides;
}

template <class Visit>
void for_each_address(const Layout& layout, Visit visit) {
  for_each_run(layout, 0, layout.numel(), [&](auto address, auto stride, auto length) {
    for (std::int64_t i = 0; i < length; ++i) visit(address + i * stride);
  });
}

// The addresses of a view: a bit for each in its span, or a sorted list if the span is mostly gaps.
class Addresses {
 public:
  explicit Addresses(const Layout& layout) : begin_(layout.span_begin()), end_(layout.span_end()) {
    if ((end_ - begin_) / 512 > layout.numel()) {
      for_each_address(layout, [&](std::int64_t address) { sorted_.push_back(address); });
      std::ranges::sort(sorted_);
      repeats_ = std::ranges::adjacent_find(sorted_) != sorted_.end();
      return;
    }
    bits_.resize(end_ - begin_);
    for_each_address(layout, [&](std::int64_t address) {
      repeats_ = repeats_ || bits_[address - begin_];
      bits_[address - begin_] = true;
    });
  }

  bool repeats() const { return repeats_; }
  bool contains(std::int64_t address) const {
    if (address < begin_ || address >= end_) return false;
    return sorted_.empty() ? bits_[address - begin_] : std::ranges::binary_search(sorted_, address);
  }

 private:
  std::int64_t begin_;
  std::int64_t end_;
  std::vector<bool> bits_;
  std::vector<std::int64_t> sorted_;
  bool repeats_ = false;
};

}  // namespace

Layout Layout::row_major(const Dims& shape) {
  Layout layout{shape, shape, 0};
  std::uint64_t stride = 1;  // unsigned, so that an absurd shape gets as far as validate()
  for (int dim = shape.size() - 1; dim >= 0; --dim) {
    layout.strides[dim] = static_cast<std::int64_t>(stride);
    stride *= std::max<std::int64_t>(shape[dim], 1);
  }
  return layout;
}

Layout Layout::column_major(const Dims& shape) {
  Dims order = identity(shape.size());
  std::ranges::reverse(order);
  return row_major(shape).permuted(order);
}

Layout Layout::channels_last(const Dims& shape) {
  Dims order = identity(shape.size());
  if (shape.size() > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return row_major(shape).permuted(order);
}

Layout Layout::strided(const Dims& shape, const Dims& strides) {
  Layout layout{shape, strides, 0};
  if (strides.size() != shape.size() || std::ranges::count(shape, 0) > 0) return layout;
  std::uint64_t offset = 0;
  for (int dim = 0; dim < shape.size(); ++dim) {
    if (strides[dim] < 0) offset -= (static_cast<std::uint64_t>(shape[dim]) - 1) * strides[dim];
  }
  layout.offset = static_cast<std::int64_t>(offset);
  return layout;
}

Layout Layout::permuted(const Dims& order) const {
  if (!std::ranges::is_permutation(order, identity(rank()))) {
    throw Error(
        strfmt("({}) is no order of the dims of shape [{}]", to_string(order), to_string(shape)));
  }
  Dims dense = shape;
  std::int64_t stride = 1;
  for (int i = rank() - 1; i >= 0; --i) {
    dense[order[i]] = stride;
    stride *= std::max<std::int64_t>(shape[order[i]], 1);
  }
  return restrided(*this, dense);
}

Layout Layout::stepped(int dim, std::int64_t step) const {
  check_dim(*this, dim);
  if (step < 1) throw Error(strfmt("a step must be at least 1, not {}", step));
  Dims apart = widened(*this, dim, std::max<std::int64_t>(shape[dim], 1) * step);
  apart[dim] *= step;
  return restrided(*this, apart);
}

Layout Layout::padded(int dim, std::int64_t extra) const {
  check_dim(*this, dim);
  if (extra < 0) throw Error(strfmt("padding cannot be negative: {}", extra));
  return restrided(*this, widened(*this, dim, std::max<std::int64_t>(shape[dim], 1) + extra));
}

Layout Layout::shifted(std::int64_t elements) const { return {shape, strides, offset + elements}; }

Layout Layout::broadcast(int dim) const {
  check_dim(*this, dim);
  Dims closer = widened(*this, dim, 1);
  closer[dim] = 0;
  return restrided(*this, closer);
}

Layout Layout::flipped(int dim) const {
  check_dim(*this, dim);
  Dims mirrored = strides;
  mirrored[dim] = -mirrored[dim];
  return restrided(*this, mirrored);
}

Layout Layout::windowed(int dim, int along) const {
  check_dim(*this, dim);
  check_dim(*this, along);
  Dims sliding = strides;
  sliding[dim] = strides[along];
  return restrided(*this, sliding);
}

Layout Layout::with_unit_dim_strides(std::int64_t stride) const {
  Layout layout = *this;
  for (int dim = 0; dim < rank(); ++dim) {
    if (shape[dim] == 1) layout.strides[dim] = stride;
  }
  return layout;
}

std::int64_t Layout::address(const Dims& position) const {
  return std::inner_product(position.begin(), position.end(), strides.begin(), offset);
}

std::int64_t Layout::span_begin() const {
  std::int64_t lowest = offset;
  for (int dim = 0; dim < rank(); ++dim) {
    if (shape[dim] == 0) return offset;
    if (strides[dim] < 0) lowest += (shape[dim] - 1) * strides[dim];
  }
  return lowest;
}

std::int64_t Layout::span_end() const {
  std::int64_t end = offset + 1;
  for (int dim = 0; dim < rank(); ++dim) {
    if (shape[dim] == 0) return offset;
    if (strides[dim] > 0) end += (shape[dim] - 1) * strides[dim];
  }
  return end;
}

Dims Layout::memory_order() const {
  // Among equal strides a dim of extent 1 lies inside the longer one, as dense layouts have it.
  const auto outside = [&](std::int64_t a, std::int64_t b) {
    if (std::abs(strides[a]) != std::abs(strides[b])) {
      return std::abs(strides[a]) > std::abs(strides[b]);
    }
    return (shape[a] > 1) != (shape[b] > 1) ? shape[a] > 1 : a < b;
  };
  Dims order = identity(rank());
  for (auto* next = order.begin(); next != order.end(); ++next) {
    std::rotate(std::upper_bound(order.begin(), next, *next, outside), next, next + 1);
  }
  return order;
}

bool Layout::is_contiguous() const {
  if (numel() == 0) return true;
  std::int64_t expected = 1;
  for (int dim = rank() - 1; dim >= 0; --dim) {
    if (shape[dim] != 1 && strides[dim] != expected) return false;
    expected *= shape[dim];
  }
  return true;
}

bool Layout::is_dense() const {
  Layout sorted = *this;
  const Dims order = memory_order();
  for (int i = 0; i < rank(); ++i) {
    sorted.shape[i] = shape[order[i]];
    sorted.strides[i] = strides[order[i]];
  }
  return sorted.is_contiguous();
}

bool Layout::overlaps_itself() const {
  if (is_contiguous()) return false;
  // No overlap if each dim steps over everything inside it.
  const Dims order = memory_order();
  std::int64_t reach = 0;
  bool nested = true;
  for (int i = rank() - 1; i >= 0; --i) {
    const std::int64_t dim = order[i];
    if (shape[dim] == 1) continue;
    nested = nested && std::abs(strides[dim]) > reach;
    if (strides[dim] == 0) return true;
    reach += (shape[dim] - 1) * std::abs(strides[dim]);
  }
  if (nested) return false;
  if (numel() > reach + 1 || numel() > most_enumerated) return true;
  return Addresses(*this).repeats();
}

Layout Layout::coalesced() const {
  if (numel() == 0) return {{0}, {1}, offset};
  Layout merged{.offset = offset};
  for (int dim = 0; dim < rank(); ++dim) {
    if (shape[dim] == 1) continue;
    if (merged.rank() > 0 && merged.strides.back() == shape[dim] * strides[dim]) {
      merged.shape.back() *= shape[dim];
      merged.strides.back() = strides[dim];
    } else {
      merged.shape.push_back(shape[dim]);
      merged.strides.push_back(strides[dim]);
    }
  }
  return merged.rank() > 0 ? merged : Layout{{1}, {1}, offset};
}

bool overlap(const Layout& a, const Layout& b) {
  if (a.numel() == 0 || b.numel() == 0) return false;
  if (a.span_end() <= b.span_begin() || b.span_end() <= a.span_begin()) return false;
  if (a.offset == b.offset || (a.is_dense() && b.is_dense())) return true;
  if (a.numel() + b.numel() > most_enumerated) return true;
  const Addresses of_a(a);
  bool found = false;
  for_each_address(b, [&](std::int64_t address) { found = found || of_a.contains(address); });
  return found;
}

void validate(const Layout& layout) {
  // Leaves room to count the bytes of 16-byte elements, and to add such counts.
  constexpr double limit = 0x1p56;
  if (layout.strides.size() != layout.rank()) {
    throw Error(strfmt("there are {} strides for a shape of rank {}", layout.strides.size(),
                       layout.rank()));
  }
  double count = 1;
  double reach = 0;
  for (int dim = 0; dim < layout.rank(); ++dim) {
    if (layout.shape[dim] < 0) {
      throw Error(strfmt("shape [{}] has a negative extent", to_string(layout.shape)));
    }
    const auto extent = static_cast<double>(std::max<std::int64_t>(layout.shape[dim], 1));
    count *= extent;
    reach += extent * std::abs(static_cast<double>(layout.strides[dim]));
  }
  if (count > limit) {
    throw Error(strfmt("the size of shape [{}] overflows: the limit is 2^56 elements",
                       to_string(layout.shape)));
  }
  if (reach + std::abs(static_cast<double>(layout.offset)) > limit) {
    throw Error(strfmt("strides ({}) and offset {} overflow: the limit is 2^56 elements",
                       to_string(layout.strides), layout.offset));
  }
  if (layout.span_begin() < 0) {
    throw Error(strfmt("the view lies outside its storage: with offset {} it reaches element {}",
                       layout.offset, layout.span_begin()));
  }
}

Layout refit(const Layout& layout, const Dims& shape) {
  if (shape == layout.shape) return layout;
  if (layout.strides == Layout::row_major(layout.shape).strides) {
    return Layout::row_major(shape).shifted(layout.span_begin());
  }
  constexpr std::int64_t huge_stride = std::int64_t{1} << 28;
  Dims strides = layout.strides;
  const Dims order = layout.memory_order();
  std::int64_t old_reach = 1;  // the room that the dims inside this one take
  std::int64_t new_reach = 1;
  for (int i = layout.rank() - 1; i >= 0; --i) {
    const std::int64_t dim = order[i];
    const std::int64_t stride = std::abs(strides[dim]);
    if (stride == 0 || (layout.shape[dim] == 1 && shape[dim] == 1 && stride != old_reach)) continue;
    std::int64_t fitted = stride;
    if (stride >= old_reach && (stride < huge_stride || stride <= 4 * old_reach)) {
      const bool stepped = stride % old_reach == 0 && stride / old_reach <= 4;
      fitted = stepped ? stride / old_reach * new_reach : new_reach + stride - old_reach;
    }
    strides[dim] = strides[dim] < 0 ? -fitted : fitted;
    old_reach = std::max(old_reach, stride * std::max<std::int64_t>(layout.shape[dim], 1));
    new_reach = std::max(new_reach, fitted * std::max<std::int64_t>(shape[dim], 1));
  }
  return Layout::strided(shape, strides).shifted(layout.span_begin());
}

}  // namespace opcert
