// Merges the dims of a shift, and recognises a join that interleaves its inputs.
#include <opcert/kernels/movement/plans.h>
#include <opcert/specs/layout.h>

#include <array>

namespace opcert::kernels {
namespace {

// Wider parts fill vectors by themselves.
constexpr std::int64_t max_interleaved_part_bytes = 16;

// The dims of `view` in [first, last).
Layout layout_of(const View& view, int first, int last) {
  Layout layout;
  for (int dim = first; dim < last; ++dim) {
    layout.shape.push_back(view.shape[dim]);
    layout.strides.push_back(view.strides[dim]);
  }
  return layout;
}

}  // namespace

ShiftPlan ShiftPlan::of(const View& out, const View& x, const Shifts& shifts) {
  const int size = size_of(x.dtype);
  Loop loop{.data = {out.data, x.data}, .sizes = {size, size}, .operands = 2};
  Shifts merged{.flat = shifts.flat};
  const auto add_dim = [&](std::int64_t extent, std::int64_t to, std::int64_t from,
                           std::int64_t amount) {
    // To shift whole rows is to shift their elements by a multiple of the row's length.
    if (loop.rank() > 0 && merged.dims.back() == 0 &&
        to == loop.strides[0].back() * loop.shape.back() &&
        from == loop.strides[1].back() * loop.shape.back()) {
      merged.dims.back() = amount * loop.shape.back();
      loop.shape.back() *= extent;
      return;
    }
    loop.shape.push_back(extent);
    loop.strides[0].push_back(to);
    loop.strides[1].push_back(from);
    merged.dims.push_back(amount);
  };
  for (int dim = x.rank() - 1; dim >= 0; --dim) {
    if (x.shape[dim] > 1) add_dim(x.shape[dim], out.strides[dim], x.strides[dim], shifts.dims[dim]);
  }
  if (loop.rank() == 0) add_dim(1, 1, 1, 0);
  if (loop.rank() == 1 && merged.flat != 0) merged = {.dims = {merged.flat}};
  const Path path = merged.flat != 0 ? Path::general : choose_path(Loop::over(std::array{out, x}));
  return {loop, merged, path};
}

std::optional<Interleave> Interleave::of(const View& out, std::span<const View> parts, int axis) {
  const int size = size_of(out.dtype);
  const std::int64_t width = out.shape.product(axis, out.rank());
  if (parts.size() < 2 || width > max_interleaved || out.numel() <= width ||
      !layout_of(out, 0, out.rank()).is_contiguous() || !fits_32_bits(out)) {
    return std::nullopt;
  }
  Interleave plan{out.data, static_cast<int>(out.numel()), Divider::by(width)};
  int filled = 0;
  for (const View& part : parts) {
    if (part.numel() == 0) continue;
    const Layout rows = layout_of(part, 0, axis).coalesced();
    const Layout row = layout_of(part, axis, part.rank());
    if (part.dtype != out.dtype || rows.rank() > 1 ||
        row.numel() * size > max_interleaved_part_bytes || !fits_32_bits(part)) {
      return std::nullopt;
    }
    for (std::int64_t i = 0; i < row.numel(); ++i) {
      plan.columns[filled++] = {part.data + row.address(unravel(i, row.shape)) * size,
                                static_cast<int>(rows.strides[0])};
    }
  }
  return plan;
}

}  // namespace opcert::kernels
