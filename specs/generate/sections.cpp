#include <opcert/specs/generate/sections.h>

#include <opcert/specs/generate/arrangements.h>
#include <opcert/specs/generate/flavours.h>

#include <algorithm>

namespace opcert {

Sketches invalid_calls(const CaseSpace& space) {
  Sketches sketches;
  if (!space.domain().invalid_calls) return sketches;
  // An op or a domain of high ranks alone, as bmm, needs geometries that name no rank.
  const auto geometries =
      nearest_rank(space, 1) <= 3
          ? std::array{Geometry::rank2, Geometry::rank1, Geometry::rank3}
          : std::array{Geometry::medium_axis, Geometry::unit_axis, Geometry::square};
  const auto add = [&](Flaw flaw, Sketch sketch) {
    sketch.flaw = flaw;
    for (const Geometry geometry : geometries) {
      for (const int form : space.levels(Factor::form)) {
        sketches.push_back(sketch.with(Factor::geometry, geometry).with(Factor::form, form));
      }
    }
  };
  const OpSpec& op = space.op();
  for (int variant = 0; variant < std::ssize(op.invalid_variants); ++variant) {
    const Sketch sketch = plain_sketch.with(Factor::variant, variant);
    add(Flaw::variant, sketch);
    add(Flaw::variant, op.has_axis ? sketch.with(Factor::spelling, 1) : sketch);
    add(Flaw::variant, op.has_axis ? sketch.with(Factor::spelling, 0) : sketch);
    // A kernel may check its arguments only after it has chosen a path by dtype.
    for (const int dtype : space.levels(Factor::dtype)) {
      sketches.push_back(sketch.with(Factor::geometry, geometries[0]).with(Factor::dtype, dtype));
      sketches.back().flaw = Flaw::variant;
    }
  }
  for (const DType dtype : (op.refused_dtypes & space.domain().dtypes).list()) {
    add(Flaw::refused_dtype, plain_sketch.with(Factor::dtype, dtype).with(Factor::variant, 0));
  }
  if (!offers(space, Factor::form, CallForm::out)) return sketches;
  for (const int dtype : space.levels(Factor::dtype)) {
    const Sketch sketch = plain_sketch.with(Factor::dtype, dtype).with(Factor::variant, 0);
    if (op.out_dtype != OutDType::any) add(Flaw::out_dtype, sketch);
    if (op.out_aliasing == OutAliasing::invalid) add(Flaw::out_overlap, sketch);
  }
  // `out` may also contradict a dtype that an attribute asks for.
  if (std::ranges::count(op.params, ParamType::dtype, &Param::type) == 0) return sketches;
  for (const int variant : space.levels(Factor::variant)) {
    add(Flaw::out_dtype, plain_sketch.with(Factor::variant, variant));
  }
  return sketches;
}

Sketches dtype_grid(const CaseSpace& space) {
  Sketches sketches;
  Sketch any = plain_sketch;
  any.flaw = Flaw::any_validity;
  const Geometry geometry =
      offers(space, Factor::geometry, Geometry::rank2) ? Geometry::rank2 : Geometry::square;
  for (const int variant : space.levels(Factor::variant)) {
    for (const int dtype : space.levels(Factor::dtype)) {
      for (const int form : space.levels(Factor::form)) {
        sketches.push_back(any.with(Factor::variant, variant)
                               .with(Factor::dtype, dtype)
                               .with(Factor::form, form)
                               .with(Factor::geometry, geometry));
      }
    }
  }
  return sketches;
}

Sketches cast_grid(const CaseSpace& space) {
  Sketches sketches;
  for (const Factor second : {Factor::other_dtype, Factor::out_dtype}) {
    for (const int dtype : space.levels(Factor::dtype)) {
      for (const int other : space.levels(second)) {
        if (other == 0 || other == dtype + 1) continue;
        const Sketch pair = plain_sketch.with(Factor::dtype, dtype).with(second, other);
        for (const Flavour flavour :
             {Flavour::friendly, Flavour::big_integers, Flavour::cast_edges, Flavour::all_special,
              Flavour::wide, Flavour::few_values, Flavour::bool_bytes}) {
          if (!suits(static_cast<DType>(dtype), flavour)) continue;
          const Sketch data = pair.with(Factor::flavour, flavour);
          sketches.push_back(padded_to_rank(space, data, {3, 67}));
          // Another variant may broadcast an input, which then has too few values for every edge.
          if (flavour == Flavour::cast_edges || flavour == Flavour::all_special) {
            sketches.push_back(padded_to_rank(space, data.with(Factor::variant, 0), {3, 67}));
          }
        }
      }
    }
  }
  return sketches;
}

Sketches float_casts(const CaseSpace& space) {
  const auto is_float = [](int dtype) { return is_floating(static_cast<DType>(dtype)); };
  Sketches sketches = cast_grid(space);
  std::erase_if(sketches, [&](const Sketch& sketch) {
    const Levels& pins = sketch.pinned;
    return !pins.has(Factor::variant) || !is_float(pins[Factor::dtype]) ||
           !is_float(std::max(pins[Factor::other_dtype], pins[Factor::out_dtype]) - 1);
  });
  return sketches;
}

Sketches integer_casts(const CaseSpace& space) {
  Sketches sketches;
  for (const int dtype : space.levels(Factor::dtype)) {
    if (!is_integer(static_cast<DType>(dtype))) continue;
    const Sketch limits = plain_sketch.with(Factor::variant, 0)
                              .with(Factor::dtype, dtype)
                              .with(Factor::flavour, Flavour::big_integers);
    for (const Factor second : {Factor::other_dtype, Factor::out_dtype}) {
      // Only an op that casts to any `out` hands these values on as they are.
      if (second == Factor::out_dtype && space.op().out_dtype != OutDType::any) continue;
      for (const int other : space.levels(second)) {
        if (other == 0 || other == dtype + 1) continue;
        sketches.push_back(padded_to_rank(space, limits.with(second, other), {3, 67}));
      }
    }
  }
  return sketches;
}

Sketches crossed_variants(const CaseSpace& space, const Dims& extents, int times) {
  Sketches sketches;
  if (std::ranges::none_of(space.op().params, is_option)) return sketches;
  for (const int variant : space.levels(Factor::variant)) {
    Sketch sketch = padded_to_rank(space, plain_sketch.with(Factor::variant, variant), extents);
    for (const int lender : space.levels(Factor::variant)) {
      sketch.lender = lender;
      if (lender != variant) sketches.insert(sketches.end(), times, sketch);
    }
  }
  return sketches;
}

Sketches near_numbers(const CaseSpace& space) {
  Sketches sketches;
  Sketch sequence = plain_sketch.with(Factor::execution, Execution::sequence);
  sequence.nudges = true;
  for (const int variant : space.levels(Factor::variant)) {
    for (const DType dtype : {f32, f64}) {
      if (!offers(space, Factor::dtype, dtype)) continue;
      const Sketch call = sequence.with(Factor::variant, variant).with(Factor::dtype, dtype);
      sketches.push_back(padded_to_rank(space, call, {3, 7}));
    }
  }
  return sketches;
}

Sketches layout_grid(const CaseSpace& space, std::initializer_list<Dims> shapes, bool usual) {
  Sketches sketches;
  const bool has_others = offers(space, Factor::other_layout, Arrangement::like_first);
  const bool has_out = offers(space, Factor::out_layout, Arrangement::like_first);
  Sketch call = usual ? plain_sketch.with(Factor::variant, 0) : plain_sketch;
  if (usual && space.op().has_axis) call = call.with(Factor::spelling, 0);
  for (const int layout : space.levels(Factor::first_layout)) {
    const Sketch first = call.with(Factor::first_layout, layout);
    Sketches uses{first};
    if (layout > 0 && has_others)
      uses.push_back(first.with(Factor::other_layout, Arrangement::like_first));
    if (layout > 0 && has_out) {
      uses.push_back(uses.back().with(Factor::out_layout, Arrangement::like_first));
      uses.push_back(call.with(Factor::out_layout, layout));
    }
    // A path for one order of the dims may forget to ask whether each operand is dense.
    const auto order = static_cast<Arrangement>(layout);
    if (order == Arrangement::transposed || order == Arrangement::channels_last) {
      if (has_others)
        uses.push_back(first.with(Factor::other_layout, Arrangement::like_first_sliced));
      if (has_out) {
        uses.push_back(
            uses[has_others ? 1 : 0].with(Factor::out_layout, Arrangement::like_first_sliced));
      }
    }
    for (const Dims& shape : shapes) {
      if (!has_rank(space, shape.size())) continue;
      for (int axis = 0; axis < (space.op().has_axis ? shape.size() : 1); ++axis) {
        for (const Sketch& use : uses) sketches.push_back(shaped(use, shape, axis));
      }
    }
  }
  return sketches;
}

Sketches flush_ends(const CaseSpace& space, std::initializer_list<Factor> factors) {
  Sketches sketches;
  Sketch guarded =
      plain_sketch.with(Factor::variant, 0).with(Factor::execution, Execution::edge_end);
  guarded.flush = true;
  for (const Factor factor : factors) {
    for (const int level : space.levels(factor)) {
      if (factor == Factor::geometry && is_long(static_cast<Geometry>(level))) continue;
      sketches.push_back(guarded.with(factor, level));
    }
  }
  return sketches;
}

Sketches flush_starts(const CaseSpace& space) {
  Sketches sketches;
  const Sketch guarded =
      plain_sketch.with(Factor::variant, 0).with(Factor::execution, Execution::edge_start);
  for (int rank = 0; rank <= max_rank; ++rank) {
    if (!has_rank(space, rank)) continue;
    sketches.push_back(shaped(guarded, Dims::filled(rank, 2), std::max(rank - 1, 0)));
  }
  return sketches;
}

Sketches value_grid(const CaseSpace& space) {
  Sketches sketches;
  for (const int variant : space.levels(Factor::variant)) {
    for (const int dtype : space.levels(Factor::dtype)) {
      for (const int level : space.levels(Factor::flavour)) {
        const auto flavour = static_cast<Flavour>(level);
        if (!suits(static_cast<DType>(dtype), flavour)) continue;
        const Sketch sketch = plain_sketch.with(Factor::variant, variant)
                                  .with(Factor::dtype, dtype)
                                  .with(Factor::flavour, flavour);
        // Two inputs have 256 pairs of special values.
        const std::int64_t rows = flavour == Flavour::all_special && space.op().promotes ? 32 : 4;
        sketches.push_back(padded_to_rank(space, sketch, {rows, 67}));
      }
    }
  }
  return sketches;
}

Sketches all_values(const CaseSpace& space) {
  Sketches sketches;
  if (!admits(space.op(), space.domain(), Flavour::all_bits)) return sketches;
  for (const DType dtype : {f16, bf16, i16, u8, i8}) {
    if (!offers(space, Factor::dtype, dtype)) continue;
    const Sketch bits = padded_to_rank(
        space, plain_sketch.with(Factor::dtype, dtype).with(Factor::flavour, Flavour::all_bits),
        {size_of(dtype) == 1 ? 2 : 512, 128});
    for (const int variant : space.levels(Factor::variant)) {
      sketches.push_back(bits.with(Factor::variant, variant));
    }
    for (const int out : space.levels(Factor::out_dtype)) {
      if (out > 0) sketches.push_back(bits.with(Factor::variant, 0).with(Factor::out_dtype, out));
    }
  }
  return sketches;
}

}  // namespace opcert
