// The features that a drawn case is made of. A request pins some of them and leaves the rest to
// chance.
#pragma once

#include <opcert/specs/dims.h>

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

namespace opcert {

// A case has one level of each factor that applies to it; a feature is one such level.
enum class Factor : std::uint8_t {
  dtype,        // DType
  form,         // CallForm
  variant,      // index into the op's variants
  shape_class,  // ShapeClass
  axis,         // AxisPlace
  spelling,     // 1 if axes count from the back
  count,        // ListLength
  position,     // Position
  // From here on, level 0 is the plain one that every kernel gets right first.
  other_dtype,   // 0 for the first input's, else 1 + DType
  out_dtype,     // 0 for the result's, else 1 + DType
  first_layout,  // LayoutClass
  other_layout,
  out_layout,
  offsets,     // Offsets
  sharing,     // Sharing
  data_class,  // DataClass
  execution,   // Execution
};
inline constexpr int factor_count = static_cast<int>(Factor::execution) + 1;
constexpr bool has_plain_level(Factor factor) { return factor >= Factor::other_dtype; }

// "axis" is the op's axis, or any one dim for an op without; "other" is a dim beside it.
enum class ShapeClass : std::uint8_t {
  rank1,
  rank2,
  rank3,
  rank4,
  square,  // equal extents, where a transposed tensor has the same shape
  unit_axis,
  unit_other,
  aligned,  // multiples of 16, for vector paths
  medium_axis,
  medium_other,
  tiles,  // two dims past 32, for tiled paths and their edges
  rank5,
  rank6,
  rank7,
  rank8,
  zero_dim,
  one_element,
  empty_axis,
  empty_other,
  past_1024_axis,
  past_1024_other,
  past_65535_axis,
  past_65535_other,
};
constexpr bool is_long(ShapeClass shape_class) {
  return shape_class >= ShapeClass::past_65535_axis;
}

enum class AxisPlace : std::uint8_t { first, middle, last };
enum class ListLength : std::uint8_t { two, one, few, dozens };

enum class LayoutClass : std::uint8_t {
  contiguous,
  unit_dim_strides,  // arbitrary strides on dims of extent 1
  // Unit inner stride:
  padded_odd,      // a row pitch that is no multiple of 16 bytes
  padded_aligned,  // one that is
  padded_all,      // no two dims can be merged
  stepped_outer,
  permuted_outer,
  window,
  // Any stride but a negative one:
  transposed,
  column_major,
  channels_last,
  permuted,
  stepped_inner,
  interleaved,  // neither of two dims lies inside the other
  broadcast_inner,
  broadcast_outer,
  broadcast_all,
  composed,  // several recipes at once
  // Negative strides:
  flipped_inner,
  flipped_outer,
  like_first,  // laid out as the first input, which is not contiguous
  // The rest come only where a request asks.
  transposed_padded,   // a column pitch that is a multiple of 16 bytes
  transposed_stepped,  // gaps between the matrices of a batch
  like_first_sliced,   // as like_first, but one operand is a slice of its innermost dim
  // Few elements, gigabytes apart:
  span_past_31_bits,
  stride_past_32_bits,
};

enum class Offsets : std::uint8_t { none, first, other, out, all, past_32_bits };

enum class Sharing : std::uint8_t {
  none,
  same_input_twice,
  overlapping_inputs,
  slices_of_one_buffer,
  out_is_input,
  out_beside_input,  // in one storage, with no element in common
};
constexpr bool involves_out(Sharing sharing) {
  return sharing == Sharing::out_is_input || sharing == Sharing::out_beside_input;
}

enum class DataClass : std::uint8_t {
  friendly,
  normal,
  negative,
  positive,
  zeros,
  constant,
  few_values,
  sorted,
  wide,
  tiny,
  large,
  ties,
  cast_edges,
  big_integers,
  some_special,
  all_special,
  bool_bytes,
  clustered,     // so close together that a narrower type cannot tell them apart
  signed_zeros,  // both zeros, as the least or the largest values
  points,        // the op's own thresholds
  exact,
  large_mean,
  // One value at a Position:
  nan,
  infinity,
  minus_infinity,
  minus_zero,
  subnormal,
  limit,
  spike,
  hole,  // a zero among ones
  // These come only where a request asks, and go to every input.
  all_bits,
  far_mean,  // so far from zero that f32 cannot hold both its square and the variance
};
constexpr bool has_position(DataClass data_class) {
  return data_class >= DataClass::nan && data_class <= DataClass::hole;
}

enum class Position : std::uint8_t {
  first,
  last,
  somewhere,
  boundaries,
  row_start,
  all_but_last,  // of a row: whatever its blocks, the first ones hold nothing else
  all_but_first,
  row,
  everywhere
};

enum class Execution : std::uint8_t { plain, edge_end, edge_start, delayed, repeated, sequence };

// What makes a call invalid.
enum class Invalidity : std::uint8_t {
  none,
  any_validity,  // whatever the valid variants give, unspecified calls included
  variant,       // Factor::variant counts the op's invalid variants
  refused_dtype,
  out_dtype,
  out_overlap,
};

class Levels {
 public:
  static constexpr int unset = -1;

  Levels() { levels_.fill(unset); }

  int operator[](Factor factor) const { return levels_[static_cast<int>(factor)]; }
  bool has(Factor factor) const { return (*this)[factor] != unset; }
  template <class Level>
  Level as(Factor factor) const {
    return static_cast<Level>((*this)[factor]);
  }
  template <class Level>
  void set(Factor factor, Level level) {
    levels_[static_cast<int>(factor)] = static_cast<std::int16_t>(level);
  }

 private:
  std::array<std::int16_t, factor_count> levels_;
};

// Of an op with a signature: a dim, by its position, and the extent that it is to have.
struct DimPin {
  int dim;
  std::int64_t extent;
};
// What its other dims are like, as far as a budget of work allows.
enum class OtherDims : std::uint8_t { any, small, ones, whole_tiles, ragged_tiles, typical };

struct CaseRequest {
  Levels pinned;
  // The chance that a factor left open takes its plain level. Faults of fast paths show only when
  // all else is plain; faults of general paths show sooner when it is not.
  double plain_share = 0.5;
  Invalidity invalidity = Invalidity::none;
  std::optional<Dims> shape;        // in place of a geometry
  int axis = 0;                     // of `shape`
  int count = 0;                    // in place of a list length
  bool small = false;               // rank 3, extents 1 to 8
  std::optional<int> options_from;  // a variant, some of whose options the call takes too
  bool nudges = false;     // the middle call of a sequence differs in its numbers' last digits
  bool flush = false;      // a guard page at the end leaves no slack
  bool same_data = false;  // every input gets the data class
  int threads = 0;         // if not left to chance
  int turn = 0;            // tells requests apart that are otherwise the same

  std::vector<DimPin> dims;  // with `other_dims`, in place of a shape
  OtherDims other_dims = OtherDims::any;
  bool shapes_result = false;  // of an op with a signature: `shape` is the first result's

  bool names_dims() const { return !dims.empty() || other_dims != OtherDims::any; }
  // A hash of all of the above, which a case's seed and address come from.
  std::uint64_t key() const;

  template <class Level>
  CaseRequest with(Factor factor, Level level) const {
    CaseRequest copy = *this;
    copy.pinned.set(factor, level);
    return copy;
  }
};

}  // namespace opcert
