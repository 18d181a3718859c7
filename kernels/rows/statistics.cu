// The ops on a row's statistics: logsumexp and the softmaxes; var, std and the norms.
#include <opcert/kernels/core/family.h>
#include <opcert/kernels/rows/exponentials.h>
#include <opcert/kernels/rows/moments.h>
#include <opcert/kernels/rows/summaries.h>

#include <limits>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

void logsumexp_op(const Call& call) {
  const DType input = call.tensor(0).dtype;
  const DType dtype = is_inexact(input) ? input : f32;
  require_floating(dtype);
  const RowPlan plan = plan_reduction(call, reduced_axes(call), dtype, OutDType::castable, false);
  visit_floating_type(dtype, [&]<class T>(Tag<T>) { reduce_rows(call, plan, Exponentials<T>{}); });
}

template <bool logarithmic>
void softmax_op(const Call& call) {
  const View input = call.tensor(0);
  const DType dtype = asked_dtype(call).value_or(input.dtype);
  if (!is_floating(dtype)) throw Refused("the dtype cannot be " + std::string(name(dtype)));
  const unsigned axis = one_axis(call);
  const View out = call.result(dtype, input.shape);
  if (share_memory(out, input) && !same_elements(out, input)) {
    throw Refused("out shares memory with the input");
  }
  RowPlan plan = RowPlan::of({input, out}, axis, false);
  plan.via = dtype;
  visit_floating_type(
      dtype, [&]<class T>(Tag<T>) { rescale_rows(call, plan, Exponentials<T>{logarithmic}); });
}

double number(const Call& call, const char* name, double otherwise) {
  const opcert_value& value = call.attr(name);
  return value.kind == OPCERT_VALUE_NONE ? otherwise : value.real;
}

template <bool takes_root>
void spread_op(const Call& call) {
  const DType dtype = call.tensor(0).dtype;
  require_floating(dtype);
  const RowPlan plan = plan_reduction(call, reduced_axes(call), dtype, OutDType::castable, false);
  const double freedom = static_cast<double>(plan.length) - number(call, "correction", 1);
  const double divisor = plan.length > 0 ? std::max(freedom, 0.0) : 0;
  visit_floating_type(dtype, [&]<class T>(Tag<T>) {
    reduce_rows(call, plan,
                Moments<T>{.divisor = static_cast<T>(divisor), .takes_root = takes_root});
  });
}

// A weight or a bias, spread over the rows; without data if it is absent.
View parameter(const Call& call, int index, const Dims& row, bool any_dtype) {
  if (index >= call.input_count() || call.input(index).kind == OPCERT_VALUE_NONE) return {};
  const View input = call.tensor(0);
  const View view = call.tensor(index);
  if (view.shape != row) {
    throw Refused("a weight or bias has shape " + shape_text(view.shape) + ", not " +
                  shape_text(row));
  }
  const bool wider = size_of(input.dtype) == 2 && view.dtype == f32;
  if (view.dtype != input.dtype && !wider && !any_dtype) {
    throw Refused("a weight or bias is " + std::string(name(view.dtype)) + ", but the input is " +
                  std::string(name(input.dtype)));
  }
  return view.expanded(input.shape);
}

template <bool centres>
void norm_op(const Call& call) {
  const View input = call.tensor(0);
  require_floating(input.dtype);
  const auto extents = call.integers("normalized_shape").value_or(std::span<const std::int64_t>());
  const int kept = input.rank() - static_cast<int>(extents.size());
  if (extents.empty() || kept < 0 ||
      !std::equal(extents.begin(), extents.end(), input.shape.begin() + kept)) {
    throw Refused("normalized_shape must be the last extents of " + shape_text(input.shape));
  }
  const View weight = parameter(call, 1, Dims(extents), !centres);
  const View bias = parameter(call, 2, Dims(extents), false);
  const RowPlan plan =
      RowPlan::of({input, call.result(input.dtype, input.shape), weight, bias}, ~0U << kept, false);
  visit_floating_type(input.dtype, [&]<class T>(Tag<T>) {
    const double eps = number(call, "eps", centres ? 1e-5 : std::numeric_limits<T>::epsilon());
    rescale_rows(call, plan, Moments<T>{static_cast<T>(plan.length), static_cast<T>(eps), centres});
  });
}

template <template <class> class Reducer>
View row_states(const Call& call, const View& x, unsigned axes) {
  View table{nullptr, x.dtype == f64 ? f64 : f32, x.shape, row_numbering(x, axes)};
  visit_floating_type(x.dtype, [&]<class T>(Tag<T>) {
    auto* const states = reduce_rows(call, RowPlan::of({x}, axes, false), Reducer<T>{}, true);
    table.data = reinterpret_cast<char*>(states);
    constexpr std::int64_t numbers = sizeof(typename Reducer<T>::State) / sizeof(T);
    for (std::int64_t& stride : table.strides) stride *= numbers;
  });
  for (int dim = 0; dim < x.rank(); ++dim) {
    if ((axes >> dim & 1U) != 0) table.shape[dim] = 1;
  }
  return table;
}

}  // namespace

View row_moments(const Call& call, const View& x, unsigned axes) {
  return row_states<Moments>(call, x, axes);
}

View row_exponentials(const Call& call, const View& x, unsigned axes) {
  return row_states<Exponentials>(call, x, axes);
}

Family statistics_family() {
  Family family{{{"logsumexp", logsumexp_op},
                 {"softmax", softmax_op<false>},
                 {"log_softmax", softmax_op<true>},
                 {"var", spread_op<false>},
                 {"std", spread_op<true>},
                 {"layer_norm", norm_op<true>},
                 {"rms_norm", norm_op<false>}},
                {rescale_paths.begin(), rescale_paths.end()}};
  family.paths.emplace_back(chunks_path);
  return family;
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
