#include <opcert/specs/plan/sections.h>

#include <opcert/specs/generate/data_classes.h>
#include <opcert/specs/generate/layout_classes.h>

#include <algorithm>

namespace opcert {

CaseRequests invalid_calls(const CaseSpace& space) {
  CaseRequests requests;
  if (!space.domain().invalid_calls) return requests;
  // An op or a domain of high ranks alone, as bmm, needs geometries that name no rank.
  const auto geometries =
      nearest_rank(space, 1) <= 3
          ? std::array{ShapeClass::rank2, ShapeClass::rank1, ShapeClass::rank3}
          : std::array{ShapeClass::medium_axis, ShapeClass::unit_axis, ShapeClass::square};
  const auto add = [&](Invalidity invalidity, CaseRequest request) {
    request.invalidity = invalidity;
    for (const ShapeClass shape_class : geometries) {
      for (const int form : space.levels(Factor::form)) {
        requests.push_back(request.with(Factor::shape_class, shape_class).with(Factor::form, form));
      }
    }
  };
  const OpSpec& op = space.op();
  for (int variant = 0; variant < std::ssize(op.invalid_variants); ++variant) {
    const CaseRequest request = plain_request.with(Factor::variant, variant);
    add(Invalidity::variant, request);
    add(Invalidity::variant, op.has_axis ? request.with(Factor::spelling, 1) : request);
    add(Invalidity::variant, op.has_axis ? request.with(Factor::spelling, 0) : request);
    // A kernel may check its arguments only after it has chosen a path by dtype.
    for (const int dtype : space.levels(Factor::dtype)) {
      requests.push_back(
          request.with(Factor::shape_class, geometries[0]).with(Factor::dtype, dtype));
      requests.back().invalidity = Invalidity::variant;
    }
  }
  for (const DType dtype : (op.refused_dtypes & space.domain().dtypes).list()) {
    add(Invalidity::refused_dtype,
        plain_request.with(Factor::dtype, dtype).with(Factor::variant, 0));
  }
  if (!offers(space, Factor::form, CallForm::out)) return requests;
  for (const int dtype : space.levels(Factor::dtype)) {
    const CaseRequest request = plain_request.with(Factor::dtype, dtype).with(Factor::variant, 0);
    if (op.out_dtype != OutDType::any) add(Invalidity::out_dtype, request);
    if (op.out_aliasing == OutAliasing::invalid) add(Invalidity::out_overlap, request);
  }
  // `out` may also contradict a dtype that an attribute asks for.
  if (std::ranges::count(op.params, ParamType::dtype, &Param::type) == 0) return requests;
  for (const int variant : space.levels(Factor::variant)) {
    add(Invalidity::out_dtype, plain_request.with(Factor::variant, variant));
  }
  return requests;
}

CaseRequests dtype_grid(const CaseSpace& space) {
  CaseRequests requests;
  CaseRequest any = plain_request;
  any.invalidity = Invalidity::any_validity;
  const ShapeClass shape_class = offers(space, Factor::shape_class, ShapeClass::rank2)
                                     ? ShapeClass::rank2
                                     : ShapeClass::square;
  for (const int variant : space.levels(Factor::variant)) {
    for (const int dtype : space.levels(Factor::dtype)) {
      for (const int form : space.levels(Factor::form)) {
        requests.push_back(any.with(Factor::variant, variant)
                               .with(Factor::dtype, dtype)
                               .with(Factor::form, form)
                               .with(Factor::shape_class, shape_class));
      }
    }
  }
  return requests;
}

CaseRequests cast_grid(const CaseSpace& space) {
  CaseRequests requests;
  for (const Factor second : {Factor::other_dtype, Factor::out_dtype}) {
    for (const int dtype : space.levels(Factor::dtype)) {
      for (const int other : space.levels(second)) {
        if (other == 0 || other == dtype + 1) continue;
        const CaseRequest pair = plain_request.with(Factor::dtype, dtype).with(second, other);
        for (const DataClass data_class :
             {DataClass::friendly, DataClass::big_integers, DataClass::cast_edges,
              DataClass::all_special, DataClass::wide, DataClass::few_values,
              DataClass::bool_bytes}) {
          if (!suits(static_cast<DType>(dtype), data_class)) continue;
          const CaseRequest data = pair.with(Factor::data_class, data_class);
          requests.push_back(padded_to_rank(space, data, {3, 67}));
          // Another variant may broadcast an input, which then has too few values for every edge.
          if (data_class == DataClass::cast_edges || data_class == DataClass::all_special) {
            requests.push_back(padded_to_rank(space, data.with(Factor::variant, 0), {3, 67}));
          }
        }
      }
    }
  }
  return requests;
}

CaseRequests float_casts(const CaseSpace& space) {
  const auto is_float = [](int dtype) { return is_floating(static_cast<DType>(dtype)); };
  CaseRequests requests = cast_grid(space);
  std::erase_if(requests, [&](const CaseRequest& request) {
    const Levels& pins = request.pinned;
    return !pins.has(Factor::variant) || !is_float(pins[Factor::dtype]) ||
           !is_float(std::max(pins[Factor::other_dtype], pins[Factor::out_dtype]) - 1);
  });
  return requests;
}

CaseRequests integer_casts(const CaseSpace& space) {
  CaseRequests requests;
  for (const int dtype : space.levels(Factor::dtype)) {
    if (!is_integer(static_cast<DType>(dtype))) continue;
    const CaseRequest limits = plain_request.with(Factor::variant, 0)
                                   .with(Factor::dtype, dtype)
                                   .with(Factor::data_class, DataClass::big_integers);
    for (const Factor second : {Factor::other_dtype, Factor::out_dtype}) {
      // Only an op that casts to any `out` hands these values on as they are.
      if (second == Factor::out_dtype && space.op().out_dtype != OutDType::any) continue;
      for (const int other : space.levels(second)) {
        if (other == 0 || other == dtype + 1) continue;
        requests.push_back(padded_to_rank(space, limits.with(second, other), {3, 67}));
      }
    }
  }
  return requests;
}

CaseRequests crossed_variants(const CaseSpace& space, const Dims& extents, int times) {
  CaseRequests requests;
  if (std::ranges::none_of(space.op().params, is_option)) return requests;
  for (const int variant : space.levels(Factor::variant)) {
    CaseRequest request =
        padded_to_rank(space, plain_request.with(Factor::variant, variant), extents);
    for (const int options_from : space.levels(Factor::variant)) {
      request.options_from = options_from;
      if (options_from != variant) requests.insert(requests.end(), times, request);
    }
  }
  return requests;
}

CaseRequests near_numbers(const CaseSpace& space) {
  CaseRequests requests;
  CaseRequest sequence = plain_request.with(Factor::execution, Execution::sequence);
  sequence.nudges = true;
  for (const int variant : space.levels(Factor::variant)) {
    for (const DType dtype : {f32, f64}) {
      if (!offers(space, Factor::dtype, dtype)) continue;
      const CaseRequest call = sequence.with(Factor::variant, variant).with(Factor::dtype, dtype);
      requests.push_back(padded_to_rank(space, call, {3, 7}));
    }
  }
  return requests;
}

CaseRequests layout_grid(const CaseSpace& space, std::initializer_list<Dims> shapes, bool usual) {
  CaseRequests requests;
  const bool has_others = offers(space, Factor::other_layout, LayoutClass::like_first);
  const bool has_out = offers(space, Factor::out_layout, LayoutClass::like_first);
  CaseRequest call = usual ? plain_request.with(Factor::variant, 0) : plain_request;
  if (usual && space.op().has_axis) call = call.with(Factor::spelling, 0);
  for (const int layout : space.levels(Factor::first_layout)) {
    const CaseRequest first = call.with(Factor::first_layout, layout);
    CaseRequests uses{first};
    if (layout > 0 && has_others)
      uses.push_back(first.with(Factor::other_layout, LayoutClass::like_first));
    if (layout > 0 && has_out) {
      uses.push_back(uses.back().with(Factor::out_layout, LayoutClass::like_first));
      uses.push_back(call.with(Factor::out_layout, layout));
    }
    // A path for one order of the dims may forget to ask whether each operand is dense.
    const auto order = static_cast<LayoutClass>(layout);
    if (order == LayoutClass::transposed || order == LayoutClass::channels_last) {
      if (has_others)
        uses.push_back(first.with(Factor::other_layout, LayoutClass::like_first_sliced));
      if (has_out) {
        uses.push_back(
            uses[has_others ? 1 : 0].with(Factor::out_layout, LayoutClass::like_first_sliced));
      }
    }
    for (const Dims& shape : shapes) {
      if (!has_rank(space, shape.size())) continue;
      for (int axis = 0; axis < (space.op().has_axis ? shape.size() : 1); ++axis) {
        for (const CaseRequest& use : uses) requests.push_back(shaped(use, shape, axis));
      }
    }
  }
  return requests;
}

CaseRequests flush_ends(const CaseSpace& space, std::initializer_list<Factor> factors) {
  CaseRequests requests;
  CaseRequest guarded =
      plain_request.with(Factor::variant, 0).with(Factor::execution, Execution::edge_end);
  guarded.flush = true;
  for (const Factor factor : factors) {
    for (const int level : space.levels(factor)) {
      if (factor == Factor::shape_class && is_long(static_cast<ShapeClass>(level))) continue;
      requests.push_back(guarded.with(factor, level));
    }
  }
  return requests;
}

CaseRequests flush_starts(const CaseSpace& space) {
  CaseRequests requests;
  const CaseRequest guarded =
      plain_request.with(Factor::variant, 0).with(Factor::execution, Execution::edge_start);
  for (int rank = 0; rank <= max_rank; ++rank) {
    if (!has_rank(space, rank)) continue;
    requests.push_back(shaped(guarded, Dims::filled(rank, 2), std::max(rank - 1, 0)));
  }
  return requests;
}

CaseRequests value_grid(const CaseSpace& space) {
  CaseRequests requests;
  for (const int variant : space.levels(Factor::variant)) {
    for (const int dtype : space.levels(Factor::dtype)) {
      for (const int level : space.levels(Factor::data_class)) {
        const auto data_class = static_cast<DataClass>(level);
        if (!suits(static_cast<DType>(dtype), data_class)) continue;
        const CaseRequest request = plain_request.with(Factor::variant, variant)
                                        .with(Factor::dtype, dtype)
                                        .with(Factor::data_class, data_class);
        // Two inputs have 256 pairs of special values.
        const std::int64_t rows =
            data_class == DataClass::all_special && space.op().promotes ? 32 : 4;
        requests.push_back(padded_to_rank(space, request, {rows, 67}));
      }
    }
  }
  return requests;
}

CaseRequests all_values(const CaseSpace& space) {
  CaseRequests requests;
  if (!admits(space.op(), space.domain(), DataClass::all_bits)) return requests;
  for (const DType dtype :
       {f16, bf16, i16, u8, i8, u16, e4m3fn, e5m2, e4m3fnuz, e5m2fnuz, e8m0, e2m1x2, i4x2}) {
    if (!offers(space, Factor::dtype, dtype)) continue;
    const CaseRequest bits = padded_to_rank(
        space,
        plain_request.with(Factor::dtype, dtype).with(Factor::data_class, DataClass::all_bits),
        {size_of(dtype) == 1 ? 2 : 512, 128});
    for (const int variant : space.levels(Factor::variant)) {
      requests.push_back(bits.with(Factor::variant, variant));
    }
    for (const int out : space.levels(Factor::out_dtype)) {
      if (out > 0) requests.push_back(bits.with(Factor::variant, 0).with(Factor::out_dtype, out));
    }
  }
  return requests;
}

}  // namespace opcert
