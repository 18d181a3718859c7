#include <opcert/harness/report/text/tensor_text.h>

#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert {
namespace {

constexpr std::int64_t region_side = 8;

std::string element_text(const Array& array, std::int64_t index) {
  if (array.dtype() == boolean) {
    // Any byte but 0 is true, and a kernel may be wrong on just the unusual ones.
    const int byte = array.as<std::uint8_t>()[index];
    if (byte > 1) return strfmt("true({})", byte);
  }
  return to_string(array.get(index), array.dtype());
}

std::string nested_text(const Array& array, const Dims& shape, int dim, std::int64_t begin) {
  if (dim == shape.size()) return element_text(array, begin);
  const std::int64_t step = shape.product(dim + 1, shape.size());
  std::vector<std::string> parts(shape[dim]);
  for (std::int64_t i = 0; i < shape[dim]; ++i) {
    parts[i] = nested_text(array, shape, dim + 1, begin + i * step);
  }
  return "[" + join(parts, ", ") + "]";
}

std::string flat_text(const Array& array) {
  std::vector<std::string> parts(array.size());
  for (std::int64_t i = 0; i < array.size(); ++i) parts[i] = element_text(array, i);
  return join(parts, ", ");
}

std::string grid_text(const Region& region, std::string_view label,
                      std::string Region::Cell::* side, Colour wrong_colour, bool colour) {
  std::size_t width = 0;
  for (const auto& row : region.rows) {
    for (const auto& cell : row) width = std::max({width, cell.got.size(), cell.expected.size()});
  }
  std::string text;
  for (const auto& row : region.rows) {
    text += strfmt("    {:8}", text.empty() ? label : "");
    for (const Region::Cell& cell : row) {
      const std::string& value = cell.*side;
      text.append(width + 1 - value.size(), ' ');
      text += cell.wrong ? painted(value + "*", wrong_colour, colour) : value + " ";
    }
    if (text.back() == ' ') text.pop_back();
    text += '\n';
  }
  return text;
}

}  // namespace

std::string format_type(DType dtype, const Dims& shape) {
  return strfmt("{}[{}]", name(dtype), to_string(shape));
}

std::string format_view(DType dtype, const Layout& layout) {
  std::string text = format_type(dtype, layout.shape);
  if (layout.strides != Layout::row_major(layout.shape).strides) {
    text += strfmt(" strides ({})", to_string(layout.strides));
  }
  if (layout.offset != 0) text += strfmt(" offset {}", layout.offset);
  return text;
}

std::string format_values(const Values& values) {
  constexpr std::int64_t head = 6;
  constexpr std::int64_t tail = 2;
  const std::int64_t size = values.size();
  if (size == 0) return "[]";
  if (size <= most_elements_in_line) return nested_text(values.read(0, size), values.shape(), 0, 0);
  return strfmt("[{}, ..., {}]", flat_text(values.read(0, head)),
                flat_text(values.read(size - tail, tail)));
}

Region region_of(const Mismatch& mismatch) {
  const Dims& window = mismatch.window_shape;
  if (mismatch.window_got.empty()) return {};

  // The two innermost dims along which the window extends; one index in each of the others.
  Dims begin = Dims::filled(window.size(), 0);
  Dims extent = Dims::filled(window.size(), 1);
  std::vector<std::string> indices(window.size());
  std::int64_t columns = 1;
  for (int dim = window.size() - 1, shown = 0; dim >= 0; --dim) {
    const std::int64_t origin = mismatch.window_origin[dim];
    if (window[dim] > 1 && shown < 2) {
      extent[dim] = std::min(window[dim], region_side);
      if (shown++ == 0) columns = extent[dim];
    }
    begin[dim] = std::clamp<std::int64_t>(mismatch.first[dim] - origin - (extent[dim] - 1) / 2, 0,
                                          window[dim] - extent[dim]);
    const std::int64_t first = origin + begin[dim];
    indices[dim] =
        extent[dim] == 1 ? std::to_string(first) : strfmt("{}:{}", first, first + extent[dim]);
  }

  Region region{.slice = "[" + join(indices, ", ") + "]"};
  for (std::int64_t i = 0; i < extent.product(); ++i) {
    Dims position = unravel(i, extent);
    for (int dim = 0; dim < window.size(); ++dim) position[dim] += begin[dim];
    const std::int64_t index = ravel(position, window);
    if (i % columns == 0) region.rows.emplace_back();
    region.rows.back().push_back({.got = element_text(mismatch.window_got, index),
                                  .expected = element_text(mismatch.window_expected, index),
                                  .wrong = mismatch.window_wrong[index] != 0});
  }
  return region;
}

std::string format_region(const Region& region, bool colour) {
  if (region.rows.empty()) return "";
  return strfmt("  at {}, with * for wrong:\n", region.slice) +
         grid_text(region, "got", &Region::Cell::got, Colour::red, colour) +
         grid_text(region, "expected", &Region::Cell::expected, Colour::green, colour);
}

}  // namespace opcert
