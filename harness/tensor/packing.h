// How a tensor's logical elements lie in tiles, and two to a byte.
#pragma once

#include <opcert/specs/array.h>
#include <opcert/specs/dims.h>

#include <vector>

namespace opcert::detail {

// The stored dims are the logical ones, which then count blocks, and after them one for each level.
class Packing {
 public:
  explicit Packing(const Dims& shape) : shape_(shape) {}

  // These add the innermost level. The first makes the dim's blocks `size` times as long, and the
  // second cuts its smallest ones into pieces of `size`.
  void add_block(int dim, std::int64_t size);
  void add_tile(int dim, std::int64_t size);
  // Neighbours in the last stored dim share an element of a packed dtype.
  void pair_lanes(bool paired) { lanes_ = paired ? 2 : 1; }

  const Dims& shape() const { return shape_; }
  Dims stored_shape() const;

  // Both arrays are row-major. Where lanes are paired, a logical element fills both of its own.
  // `filler` is one element, for what lies past the logical extents.
  Array pack(const Array& logical, const Array& filler) const;
  Array unpack(const Array& stored) const;

 private:
  struct Level {
    int dim;
    std::int64_t size;
  };

  Dims lane_shape() const;
  // The logical index of each stored lane, or -1.
  std::vector<std::int64_t> sources() const;

  Dims shape_;
  std::vector<Level> levels_;
  int lanes_ = 1;
};

}  // namespace opcert::detail
