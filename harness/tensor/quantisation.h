// Real values as narrow codes with a scale for each block: (code - zero point) * scale.
#pragma once

#include <opcert/specs/array.h>
#include <opcert/specs/dims.h>

#include <optional>

namespace opcert {

// A block's largest magnitude becomes the largest code. With e8m0 scales it only lands in the
// codes' top binade, as in the MX formats. With zero points, the codes span the block's range and
// 0.
struct Quantisation {
  DType codes = i8;  // of one byte: i8, u8, an fp8, i4x2 or e2m1x2
  // How far one scale reaches in each of the last dims, and 0 for all of it. So {32} is 32 elements
  // of a row and {0} a whole row. Empty for one scale in all.
  Dims block;
  DType scales = f32;
  std::optional<DType> zero_points;  // for integer codes
};

namespace detail {

// Row-major. A code of a packed dtype fills both lanes of its element.
struct Quantised {
  Array codes;
  Array scales;
  Array zero_points;  // empty without them
};

class Quantiser {
 public:
  // Throws Error for a scheme that makes no sense for this shape.
  Quantiser(const Quantisation& scheme, const Dims& shape);

  const Quantisation& scheme() const { return scheme_; }
  const Dims& scale_shape() const { return scale_shape_; }
  // Throws Error for a value that is not finite.
  Quantised encode(const Array& values) const;
  Array decode(const Quantised& quantised) const;  // as f64

 private:
  std::int64_t block_of(std::int64_t index) const;
  double scale_for(double low, double high) const;

  Quantisation scheme_;
  Dims shape_;
  Dims block_;  // in every dim
  Dims scale_shape_;
};

}  // namespace detail
}  // namespace opcert
