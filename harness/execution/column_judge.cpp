#include <opcert/harness/execution/column_judge.h>

#include <cstring>

namespace opcert::detail {
namespace {

Layout with_dim_last(Layout layout, int dim) {
  std::rotate(layout.shape.begin() + dim, layout.shape.begin() + dim + 1, layout.shape.end());
  std::rotate(layout.strides.begin() + dim, layout.strides.begin() + dim + 1, layout.strides.end());
  return layout;
}

Array elements_of(const std::byte* base, const Layout& layout, DType dtype, std::int64_t begin,
                  std::int64_t count) {
  Array elements(dtype, count);
  gather(base, layout, size_of(dtype), begin, count, elements.data());
  return elements;
}

// Some rows of an input. They are random if it is, which typical errors depend on.
Values rows_of(const InputSpec& spec, const Values& input, const Dims& shape, const Array& rows) {
  if (input.random_count() == 0) return {shape, rows};
  InputSpec part = InputSpec::tensor(spec.dtype, Layout::row_major(shape));
  part.data = spec.data;
  Values values(part);
  Array drawn = values.all();
  std::memcpy(drawn.data(), rows.data(), rows.size_bytes());
  return values;
}

}  // namespace

std::optional<int> dim_of_columns(const PreparedCase& prepared) {
  constexpr std::int64_t least_elements = 1 << 22;
  constexpr std::int64_t most_elements = 1 << 28;
  if (prepared.slots.size() != 1 || prepared.values.size() != 1) return std::nullopt;
  const Op& op = *prepared.op;
  const Dims& shape = prepared.inference.results[0].shape;
  if (shape.product() <= least_elements || shape.product() > most_elements) return std::nullopt;
  const Param* const param = op.spec.find_param("dim");
  if (!op.spec.has_axis || param == nullptr || param->type != ParamType::dim ||
      !prepared.attrs.has("dim") || !op.reference.granule || op.reference.verify ||
      op.spec.least_rank > 2 || prepared.values[0].shape() != shape) {
    return std::nullopt;
  }
  const int dim = static_cast<int>(prepared.attrs.integer("dim") + shape.size()) % shape.size();
  const std::int64_t granule = op.reference.granule(prepared.reference_call(), 0);
  if (granule <= least_elements || granule == shape[dim]) return std::nullopt;
  return dim;
}

Outcome judge_columns(const PreparedCase& prepared, int dim, const std::byte* result,
                      const Layout& layout, const Array& poison, ThreadPool* pool) {
  const Values& input = prepared.values[0];
  const std::byte* const given = input.all().data();
  const Layout order = with_dim_last(Layout::row_major(input.shape()), dim);
  const std::int64_t length = order.shape.back();
  const auto expect = [&](const Call& call, const Range& range) {
    const ResultSpec spec{call.results[0].dtype, {range.count / length, length}};
    const Values rows = rows_of(prepared.test->inputs[0], input, spec.shape,
                                elements_of(given, order, input.dtype(), range.begin, range.count));
    Call part = call;
    part.inputs = {&rows, 1};
    part.results = {&spec, 1};
    part.attrs.set("dim", std::int64_t{1});
    return prepared.op->reference.expect(part, {.count = range.count});
  };
  const Reference turned{prepared.op->reference.op, expect,
                         [&](const Call&, int) { return length; }};
  const Call call = prepared.reference_call();
  const Observed observed{
      [&, turned_layout = with_dim_last(layout, dim)](std::int64_t begin, std::int64_t count) {
        return elements_of(result, turned_layout, call.stored[0], begin, count);
      },
      poison};
  return judge(turned, call, {&observed, 1}, {.pool = pool, .short_ranges = true});
}

}  // namespace opcert::detail
