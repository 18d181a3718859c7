#include <opcert/specs/plan/sections.h>

#include <opcert/specs/generate/layout_classes.h>
#include <opcert/specs/plan/size_classes.h>
#include <opcert/specs/signature/signature.h>

#include <algorithm>

namespace opcert::sections {
namespace {

// From `least` to `most` long, on the op's axis and off it.
CaseGrid around(const CaseGrid& typed, std::int64_t least, std::int64_t most) {
  const OpSpec& op = typed.op();
  const bool is_short = least <= 4097;
  const auto odd = [&](const CaseGrid& grid) {
    return grid.changed([&](CaseRequest& row, Random& random) {
      Dims shape = row.shape.value_or(Dims{});
      for (std::int64_t& extent : shape) extent |= extent >= least && least < most ? 1 : 0;
      row.shape = shape;
      // Tails are where kernels read too far.
      if (row.plain_share == 1 && random.chance(0.2)) {
        row.pinned.set(Factor::execution, Execution::edge_end);
      }
    });
  };
  const CaseGrid exact = typed.revealing();
  const CaseGrid mixed = typed.when(is_short).set(&CaseRequest::plain_share, 0.6);
  // Alone, the length is also the element count, which is all that a flat kernel sees.
  const CaseGrid flat = exact.when(is_short || !op.has_axis)
                            .on({{least}})
                            .changed([&](CaseRequest& row, Random& random) {
                              row.shape = Dims{random.between(least, most)};
                            });
  return odd(flat + with_length(exact + mixed, least, most) +
             with_length(exact.when(is_short || op.has_axis) + mixed, least, most, false));
}

// Rows of 3, 5 and 7 times a power of two, such as 768 and 5,120, as wide as those of models.
CaseGrid model_widths(const CaseGrid& plain) {
  const CaseGrid tuned = plain.when(!plain.op().elementwise).tuned();
  CaseGrid grid = plain.when(false);
  for (std::int64_t power = 32; power <= 2048; power *= 2) {
    for (const int factor : {3, 5, 7}) {
      // Wider rows need a mean that is farther out, which long_rows has.
      const CaseGrid off_centre = tuned.when(factor * power <= 2560)
                                      .with(Factor::dtype, f32)
                                      .with(Factor::data_class, DataClass::large_mean);
      grid += (tuned.usual().revealing() + tuned + off_centre)
                  .sized({{factor * power}})
                  .changed([&](CaseRequest& row, Random& random) {
                    plain.set_size(row, {random.between(2, 3), factor * power});
                  });
    }
  }
  return grid;
}

// The row is even, so that exact data never sums to zero. No extent is a multiple of 3, 4 or 7.
constexpr std::int64_t longest_row = (1 << 20) + 4102;
constexpr std::int64_t matrix_width = 1033;

// With data on which a part of the result that is missing, or all zero, shows.
CaseGrid dense_call(const CaseGrid& plain) {
  CaseGrid call =
      plain.usual()
          .widest_tuned()
          .set(&CaseRequest::threads, usual_threads)
          .set(&CaseRequest::count, plain.space().levels(Factor::count).empty() ? 0 : 2);
  if (plain.op().accumulates || call.rows().empty()) return call.revealing();
  const std::optional<Drawn> sample = call.drawn(call.rows()[0]);
  if (!sample || infer(plain.op(), sample->test).results.at(0).dtype != boolean) return call;
  // Of everyday values, none is NaN or equal to another.
  return call.set(&CaseRequest::same_data, true)
      .preferring(Factor::data_class, DataClass::few_values)
      .preferring(Factor::data_class, DataClass::some_special);
}

// The widest types last; ties go to floats.
CaseGrid smallest_dtype(const CaseGrid& plain, int least_size) {
  const std::vector<int>& dtypes = plain.space().levels(Factor::dtype);
  if (dtypes.empty()) return plain.when(false);
  auto best = static_cast<DType>(dtypes.back());
  for (const DType dtype : {f32, i32, f16, bf16, i16, i8, u8}) {
    if (!plain.offers(Factor::dtype, dtype) || size_of(dtype) < least_size) continue;
    if (size_of(dtype) < size_of(best) || size_of(best) < least_size) best = dtype;
  }
  return plain.with(Factor::dtype, best);
}

// A kernel may choose its index type by its inputs alone. Any variant will do that makes a result
// past 2^31 of inputs that are far below.
CaseGrid large_from_small(const CaseGrid& call) {
  const CaseGrid tried =
      with_elements(call.each(Factor::variant).set(&CaseRequest::shapes_result, true), 0x1p31, 2);
  bool found = false;
  return tried.times(8).where([&](const CaseRequest& row) {
    const std::optional<Drawn> drawn = found ? std::nullopt : call.drawn(row);
    if (!drawn) return false;
    const auto is_small = [](const InputSpec& input) { return input.layout.numel() < 1 << 27; };
    return found = std::ranges::all_of(drawn->test.inputs, is_small) &&
                   infer(call.op(), drawn->test).results.at(0).shape.product() > 1LL << 31;
  });
}

}  // namespace

// 2^k - 1, 2^k, 2^k + 1 and an odd size below, with several rows, in every dtype.
CaseGrid sizes(const CaseGrid& plain, bool /*few*/) {
  const CaseGrid typed = plain.each(Factor::dtype);
  // Exact data hides partial sums that are kept in too narrow a type.
  const CaseGrid sums = typed.when(plain.op().accumulates).where([](const CaseRequest& row) {
    return is_floating(row.pinned.as<DType>(Factor::dtype));
  });
  CaseGrid grid = plain.when(false);
  for (std::int64_t power = 8; power <= 1 << 17; power *= 2) {
    grid += around(typed, power / 2 + 2, power - 2);
    for (const std::int64_t length : {power - 1, power, power + 1})
      grid += around(typed, length, length);
    grid += with_length(sums.with(Factor::data_class, DataClass::positive), power, power) +
            with_length(sums.with(Factor::data_class, DataClass::friendly), power + 1, power + 1);
    if (power == 4096) grid += model_widths(plain);
  }
  return grid;
}

// Past 1,024 and 65,535 in each dim and each product of neighbouring dims; and past 2^20 in all.
CaseGrid launches(const CaseGrid& plain, bool /*few*/) {
  const OpSpec& op = plain.op();
  const CaseGrid exact = plain.revealing();
  // Dims that cannot be merged keep their own place in the grid.
  const CaseGrid both = exact + exact.with(Factor::first_layout, LayoutClass::padded_all);
  CaseGrid grid = plain.when(false);
  for (int rank = 1; rank <= 4; ++rank) {
    for (int dim = 0; dim < rank; ++dim) {
      // Per limit: the extent of one dim, of two together and of three.
      for (const Dims& extents : {Dims{1027, 35, 11}, Dims{65539, 259, 41}}) {
        for (int together = 1; together <= 3 && dim + together <= rank; ++together) {
          Dims shape = Dims::filled(rank, extents[0] > 60000 && rank > 2 ? 1 : 2);
          shape[(dim + together) % rank] = 2;
          for (int i = 0; i < together; ++i) shape[dim + i] = extents[together - 1] + i;
          grid += (rank > 1 ? both : exact).on({shape}, Axes::each);
        }
      }
    }
  }
  // More than a full GPU takes in one sweep; in place, where an element that is done twice shows.
  const CaseGrid in_place = exact.usual().with(Factor::form, CallForm::inplace);
  grid += both.on({{1031, 1033}, {1024, 2048}}, Axes::each) +
          (in_place.rows().empty() ? exact : in_place).on({{1200007}});
  // Images and videos with planes past 65,535; and rows that take a third level of blocks.
  const CaseGrid own = exact.when(!op.elementwise);
  return grid +
         own.each(Factor::variant)
             .on({{1, 2, 257, 256}, {1, 1, 2, 256, 257}})
             .any_tuned()
             .changed([](CaseRequest& row, Random& random) { row.axis -= random.below(3); }) +
         own.when(has_rows(op)).usual().widest_tuned().sized({{2, (1 << 20) + 35}});
}

// Past the sizes below which libraries keep to one thread.
CaseGrid threads(const CaseGrid& plain, bool few) {
  constexpr std::int64_t side = 263;  // a prime
  const CaseGrid call = few ? dense_call(plain).set(&CaseRequest::threads, 7)
                            : dense_call(plain).each(&CaseRequest::threads, {1, 2, 4, 16, 67});
  return in_rows(call, side * side, side) +
         in_rows(call.when(has_rows(plain.op())), side * side, side * side);
}

// Plain calls past 2^20 elements, which a kernel shares out among more blocks than it launches.
CaseGrid millions(const CaseGrid& plain, bool few) {
  const OpSpec& op = plain.op();
  const CaseGrid call = dense_call(plain);
  const auto as_row = [](const CaseGrid& grid) { return in_rows(grid, longest_row, longest_row); };
  const auto as_matrix = [](const CaseGrid& grid) {
    return in_rows(grid, longest_row, matrix_width);
  };
  if (!few) {
    const CaseGrid sums = call.when(op.accumulates);
    return as_matrix(call.set(&CaseRequest::threads, 1) + call.each_but_plain(Factor::variant) +
                     call.each(Factor::dtype).where([&](const CaseRequest& row) {
                       return row.key() != call.rows()[0].key();
                     })) +
           // Exact data nearly cancels, so that its mean cannot be told from 0; and rows may be
           // short.
           as_row(sums.with(Factor::data_class, DataClass::positive)) +
           in_rows(sums, 2 * longest_row, 2);
  }
  // One case for each call form; and both shapes, if the op can tell them apart.
  const std::vector<int>& forms = plain.space().levels(Factor::form);
  CaseGrid grid = plain.when(false);
  for (std::size_t i = 0;
       !forms.empty() && i < std::max<std::size_t>(forms.size(), has_rows(op) ? 2 : 1); ++i) {
    const CaseGrid formed = call.with(Factor::form, forms[i % forms.size()]);
    grid += i % 2 == 0 ? as_row(formed) : as_matrix(formed.set(&CaseRequest::shapes_result, true));
  }
  return grid;
}

// Past 31 and 32 bits: few elements far apart, then billions of them.
CaseGrid billions(const CaseGrid& plain, bool /*few*/) {
  using enum LayoutClass;
  const CaseGrid narrow = smallest_dtype(plain, 2);
  CaseGrid grid = plain.when(false);
  for (const Factor operand : {Factor::first_layout, Factor::other_layout, Factor::out_layout}) {
    for (const LayoutClass far : {span_past_31_bits, stride_past_32_bits}) {
      grid += narrow.when(plain.offers(operand, contiguous) && admits(plain.space().domain(), far))
                  .asking(operand, {far})
                  .sized({{3, 5}, {2, 3}, {3, 64}});
    }
  }
  grid += narrow.asking(Factor::offsets, {Offsets::past_32_bits}).sized({{3, 5}});

  // Of an op with named dims the result is the large tensor, so that the work stays in proportion.
  const auto dense = [&](int least_size) {
    return smallest_dtype(plain, least_size)
        .revealing()
        .usual()
        .set(&CaseRequest::shapes_result, true);
  };
  return grid + with_elements(dense(4), 0x1p29, 2) + with_elements(dense(2), 0x1p31, 3) +
         with_elements(dense(2).with(Factor::first_layout, transposed), 0x1p31, 3) +
         with_elements(dense(1).with(Factor::first_layout, padded_all), 0x1p31, 3) +
         with_elements(dense(1).when(!plain.op().signature), 0x1p31, 1) +
         with_elements(dense(1), 0x1p32, 3) + large_from_small(narrow.revealing());
}

}  // namespace opcert::sections
