#include <opcert/harness/gtest/tables.h>

#include <opcert/harness/report/text/tensor_text.h>
#include <opcert/specs/strfmt.h>

#include <charconv>
#include <cmath>
#include <ranges>

namespace opcert {
namespace {

constexpr std::int64_t table_side = 8;

struct Box {
  Dims begin;
  Dims extent;
};

Box box_around(const Dims& shape, const Dims& centre) {
  Box box;
  for (int dim = 0; dim < shape.size(); ++dim) {
    const std::int64_t extent = std::min(shape[dim], dim < shape.size() - 2 ? 1 : table_side);
    box.begin.push_back(std::clamp<std::int64_t>(centre[dim] - extent / 2, 0, shape[dim] - extent));
    box.extent.push_back(extent);
  }
  return box;
}

Box parse_slice(std::string_view slice, const Dims& shape) {
  const auto bad = [&] {
    return Error(strfmt("\"{}\" is no slice of shape [{}]", slice, to_string(shape)));
  };
  std::string text(slice);
  std::erase(text, ' ');
  Box box{Dims::filled(shape.size(), 0), shape};
  int dim = 0;
  for (const auto piece : std::views::split(text, ',')) {
    if (dim == shape.size()) throw bad();
    const auto index = [&](std::string_view digits) {
      std::int64_t value = 0;
      const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
      if (error != std::errc() || end != digits.end()) throw bad();
      return value < 0 ? value + shape[dim] : value;
    };
    const auto bound = [&](std::string_view digits, std::int64_t otherwise) {
      return digits.empty() ? otherwise : std::clamp<std::int64_t>(index(digits), 0, shape[dim]);
    };
    const std::string_view part(piece.begin(), piece.end());
    const std::size_t colon = part.find(':');
    const bool is_range = colon != std::string_view::npos;
    box.begin[dim] = is_range ? bound(part.substr(0, colon), 0) : index(part);
    if (box.begin[dim] < 0 || box.begin[dim] >= shape[dim]) throw bad();
    box.extent[dim] = is_range ? bound(part.substr(colon + 1), shape[dim]) - box.begin[dim] : 1;
    if (box.extent[dim++] < 1) throw bad();
  }
  return box;
}

// The matrices of a box, along the last two dims in which it extends.
struct Sheet {
  std::string slice;
  std::vector<std::vector<std::int64_t>> rows;  // of row-major indices
};

std::vector<Sheet> sheets_of(const Box& box, const Dims& shape) {
  std::vector<int> shown;
  for (int dim = shape.size() - 1; dim >= 0 && shown.size() < 2; --dim) {
    if (box.extent[dim] > 1) shown.push_back(dim);
  }
  const std::int64_t columns = shown.empty() ? 1 : box.extent[shown[0]];
  const std::int64_t cells = columns * (shown.size() < 2 ? 1 : box.extent[shown[1]]);
  std::vector<Sheet> sheets;
  for (std::int64_t i = 0; i < box.extent.product(); ++i) {
    Dims position = unravel(i, box.extent);
    std::vector<std::string> parts;
    for (int dim = 0; dim < shape.size(); ++dim) {
      const std::int64_t at = position[dim] += box.begin[dim];
      if (i % cells != 0) continue;
      const bool is_shown = std::ranges::count(shown, dim) > 0;
      parts.push_back(is_shown ? strfmt("{}:{}", at, at + box.extent[dim]) : std::to_string(at));
    }
    if (i % cells == 0) sheets.push_back({"[" + join(parts, ", ") + "]"});
    if (i % columns == 0) sheets.back().rows.emplace_back();
    sheets.back().rows.back().push_back(ravel(position, shape));
  }
  return sheets;
}

std::string cell_text(const Array& values, std::int64_t index) {
  return to_string(values.get(index), values.dtype());
}

// Infinite where only one of the two is a number.
double distance(const Scalar& got, const Scalar& expected) {
  const auto as_complex = [](const Scalar& value) {
    const auto* pair = std::get_if<std::complex<double>>(&value);
    return pair != nullptr ? *pair : to_double(value);
  };
  const auto apart = [](double a, double b) {
    if (a == b || (std::isnan(a) && std::isnan(b))) return 0.0;
    return std::isnan(a - b) ? HUGE_VAL : a - b;
  };
  const std::complex<double> a = as_complex(got);
  const std::complex<double> b = as_complex(expected);
  return std::hypot(apart(a.real(), b.real()), apart(a.imag(), b.imag()));
}

}  // namespace

std::string table(const Tensor& tensor, std::string_view slice) {
  const Array values = tensor.read();
  const Dims& shape = tensor.shape();
  const Box box =
      slice.empty() ? box_around(shape, Dims::filled(shape.size(), 0)) : parse_slice(slice, shape);
  std::string text;
  for (const Sheet& sheet : sheets_of(box, shape)) {
    std::size_t width = 0;
    for (const std::int64_t index : std::views::join(sheet.rows)) {
      width = std::max(width, cell_text(values, index).size());
    }
    text += strfmt("  at {}:\n", sheet.slice);
    for (const auto& row : sheet.rows) {
      text += "  ";
      for (const std::int64_t index : row) {
        const std::string cell = cell_text(values, index);
        text.append(width + 2 - cell.size(), ' ').append(cell);
      }
      text += '\n';
    }
  }
  return text;
}

std::string detail::format_comparison(const Compared& compared, std::string_view slice) {
  const Array& got = compared.got;
  // Shown as the result would hold them, where that only rounds.
  const bool rounds = is_inexact(got.dtype()) && has_infinity(got.dtype()) &&
                      can_cast(compared.expected.dtype(), got.dtype());
  const Array expected = rounds ? compared.expected.converted(got.dtype()) : compared.expected;
  std::int64_t worst = 0;
  double worst_error = -1;
  double largest = 0;
  double sum = 0;
  for (std::int64_t i = 0; i < got.size(); ++i) {
    const double error = distance(got.get(i), compared.expected.get(i));
    largest = std::max(largest, error);
    sum += error;
    if (compared.wrong[i] != 0 && error > worst_error)
      std::tie(worst, worst_error) = std::pair(i, error);
  }

  const Dims position = unravel(worst, compared.shape);
  std::string text =
      strfmt("  worst at [{}]: got {}, expected {}\n  largest error {:.3g}, mean {:.3g}\n",
             to_string(position), cell_text(got, worst), cell_text(expected, worst), largest,
             sum / static_cast<double>(got.size()));
  const Box box =
      slice.empty() ? box_around(compared.shape, position) : parse_slice(slice, compared.shape);
  for (const Sheet& sheet : sheets_of(box, compared.shape)) {
    Region region{sheet.slice};
    for (const auto& row : sheet.rows) {
      auto& cells = region.rows.emplace_back();
      for (const std::int64_t i : row) {
        cells.push_back({cell_text(got, i), cell_text(expected, i), compared.wrong[i] != 0});
      }
    }
    text += format_region(region, /*colour=*/false);
  }
  return text;
}

}  // namespace opcert
