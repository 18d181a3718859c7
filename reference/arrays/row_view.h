// An input as rows: one per position in the dims that an op keeps, along the dims that it works on.
#pragma once

#include <opcert/reference/arrays/numbers.h>
#include <opcert/reference/reference.h>

#include <algorithm>
#include <cstdint>

namespace opcert {

// How the stored elements become the numbers that an op works on.
struct Reading {
  enum class Way : std::uint8_t {
    cast,
    cast_by_way_of_f32,
    flushed,         // cast, with zero for a subnormal
    undefined_cast,  // 1 for an element whose cast is unspecified, else 0
  };
  DType dtype = f32;
  Way way = Way::cast;
  int part = 0;  // of a complex element
};

class RowView {
 public:
  template <class Number>
  using Row = Eigen::Map<const Eigen::ArrayX<Number>>;

  // `axes` has a bit for each dim that rows run along.
  RowView(const Values& input, unsigned axes, Reading reading);

  std::int64_t length() const { return length_; }

  // Elements [begin, begin + count) of all rows end to end, as double or std::int64_t.
  template <class Number>
  Eigen::ArrayX<Number> read(std::int64_t begin, std::int64_t count) const {
    const Array elements = read_cast(begin, count);
    if constexpr (std::is_integral_v<Number>) {
      return to_wholes(elements);
    } else {
      return real_part(elements);
    }
  }

  // Calls visit(i, row) with each whole row `first + i`, for i below `count`.
  template <class Number, class Visit>
  void for_each(std::int64_t first, std::int64_t count, Visit visit) const {
    const std::int64_t together = std::max<std::int64_t>(piece / (length_ + 1), 1);
    for (std::int64_t done = 0; done < count; done += together) {
      const std::int64_t rows = std::min(together, count - done);
      const Eigen::ArrayX<Number> block = read<Number>((first + done) * length_, rows * length_);
      for (std::int64_t i = 0; i < rows; ++i) {
        visit(done + i, Row<Number>(block.data() + i * length_, length_));
      }
    }
  }

  // Calls finish(i, summary) for row `range.begin + i`, once all of it has gone to summary.add. A
  // long row goes there in pieces, so that it is never held whole.
  template <class Number, class Summary, class Finish>
  void summarise(const Range& range, const Summary& blank, Finish finish) const {
    if (length_ <= piece) {
      return for_each<Number>(range.begin, range.count,
                              [&](std::int64_t i, const Row<Number>& row) {
                                Summary summary = blank;
                                if (length_ > 0) summary.add(row);
                                finish(i, summary);
                              });
    }
    for (std::int64_t i = 0; i < range.count; ++i) {
      Summary summary = blank;
      for (std::int64_t done = 0; done < length_; done += piece) {
        const Eigen::ArrayX<Number> part =
            read<Number>((range.begin + i) * length_ + done, std::min(piece, length_ - done));
        summary.add(Row<Number>(part.data(), part.size()));
      }
      finish(i, summary);
    }
  }

 private:
  static constexpr std::int64_t piece = 8192;

  Array gather(std::int64_t begin, std::int64_t count) const;
  Array read_cast(std::int64_t begin, std::int64_t count) const;
  Reals real_part(const Array& elements) const;

  const Values& input_;
  Reading reading_;
  Layout order_;  // from a position in the rows to the input's own index
  std::int64_t length_ = 1;
};

using RealRow = RowView::Row<double>;
using WholeRow = RowView::Row<std::int64_t>;

// The dims that the call's `dim` names, a bit each; all of them for None.
unsigned named_axes(const Call& call);

// For an op along one dim whose result has the input's shape: where the elements of its rows lie.
struct Slab {
  static Slab of(const Call& call);
  static std::int64_t granule(const Call& call, int result);

  std::int64_t start(std::int64_t row) const { return row / inner * inner * length + row % inner; }

  std::int64_t length = 1;
  std::int64_t inner = 1;  // the distance between a row's elements
};

}  // namespace opcert
