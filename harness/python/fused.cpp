#include <opcert/harness/python/fused.h>

#include <opcert/specs/draw.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <cstring>

namespace opcert::python {
namespace {

constexpr std::size_t most_results = 8;

DType dtype_of(const opcert_py_array& array) { return static_cast<DType>(array.dtype); }

opcert_py_array array_of(DType dtype, const Dims& shape, const void* data = nullptr) {
  opcert_py_array array{
      .dtype = static_cast<std::int32_t>(dtype), .rank = shape.size(), .data = data};
  std::ranges::copy(shape, array.shape);
  return array;
}

class Examples {
 public:
  explicit Examples(const opcert_py_fused& fused)
      : examples_(fused.examples, fused.example_count), vary_(fused.vary_shapes != 0) {}

  std::span<const opcert_py_array> all() const { return examples_; }
  Dims first() const { return shape_of(examples_[0]); }

  DType dtype(std::size_t input, DType of_first) const {
    return examples_[input].dtype == examples_[0].dtype ? of_first : dtype_of(examples_[input]);
  }

  // An input's shape, if the first has the extents `wanted` as far as its ties allow.
  Dims shape(std::size_t input, const Dims& wanted) const {
    Dims extents = shape_of(examples_[input]);
    for (int dim = 0; dim < extents.size() && vary_; ++dim)
      extents[dim] = follow(extents[dim], wanted);
    return extents;
  }

 private:
  std::int64_t follow(std::int64_t extent, const Dims& wanted) const {
    const Dims own = first();
    if (extent == 1) return 1;
    for (int dim = own.size() - 1; dim >= 0; --dim) {
      if (own[dim] == extent)
        return is_halved(extent) ? wanted[dim] + wanted[dim] % 2 : wanted[dim];
    }
    if (std::ranges::count(own, 2 * extent) > 0) return follow(2 * extent, wanted) / 2;
    const bool doubled = extent % 2 == 0 && extent > 2 && std::ranges::count(own, extent / 2) > 0;
    return doubled ? 2 * follow(extent / 2, wanted) : extent;
  }

  bool is_halved(std::int64_t extent) const {
    if (extent % 2 != 0 || extent == 2 || std::ranges::count(first(), extent / 2) > 0) return false;
    return std::ranges::any_of(examples_, [&](const opcert_py_array& example) {
      return std::ranges::count(shape_of(example), extent / 2) > 0;
    });
  }

  std::span<const opcert_py_array> examples_;
  bool vary_;
};

Param param_for(const opcert_py_array& example, std::size_t input) {
  Param param{.name = strfmt("input{}", input)};
  if (dtype_of(example) == boolean) param.role = Role::mask;
  if (is_integer(dtype_of(example))) {
    param.role = Role::index;
    if (example.least >= 0)
      param.index_limit = [limit = example.most + 1](const Case&) { return limit; };
  }
  return param;
}

// Keeps the last `kept` extents of the example, which a reference may have built in.
Variant variant_for(std::string name, const Examples& examples, int kept) {
  return {std::move(name), [=](Draw& draw) {
            Dims wanted = draw.shape();
            for (int dim = std::max(wanted.size() - kept, 0); dim < wanted.size(); ++dim) {
              wanted[dim] = examples.first()[dim];
            }
            for (std::size_t i = 0; i < examples.all().size(); ++i) {
              const opcert_py_array& example = examples.all()[i];
              const DType dtype = examples.dtype(i, draw.dtype());
              if (!is_integer(dtype)) {
                draw.tensor(examples.shape(i, wanted), dtype);
                continue;
              }
              draw.tensor(
                  examples.shape(i, wanted), dtype,
                  DataSpec::of(DataKind::integers, static_cast<double>(example.least),
                               static_cast<double>(example.most), draw.random().below(1 << 30)));
            }
          }};
}

Inference infer_fused(const opcert_py_fused& fused, const Case& test) {
  const Examples examples(fused);
  const InputSpec& first = test.inputs[0];
  std::vector<opcert_py_array> inputs;
  for (std::size_t i = 0; i < test.inputs.size(); ++i) {
    const InputSpec& input = test.inputs[i];
    if (first.layout.rank() != examples.first().size() ||
        input.shape() != examples.shape(i, first.shape()) ||
        input.dtype != examples.dtype(i, first.dtype) ||
        !DTypeSet::from_bits(fused.dtypes).contains(first.dtype)) {
      return Inference::invalid("it is not like the example");
    }
    inputs.push_back(array_of(input.dtype, input.shape()));
  }
  std::array<opcert_py_array, most_results> results{};
  const std::int32_t count = fused.infer(inputs.data(), results.data());
  if (count <= 0) return Inference::invalid("the reference refuses it");
  Inference inference;
  for (const opcert_py_array& result : std::span(results).first(count)) {
    inference.results.push_back({dtype_of(result), shape_of(result), result.updates});
  }
  return inference;
}

Expected expect_fused(const opcert_py_fused& fused, const Call& call, const Range& range) {
  std::vector<opcert_py_array> inputs;
  inputs.reserve(call.inputs.size());
  for (const Values& input : call.inputs) {
    inputs.push_back(array_of(input.dtype(), input.shape(), input.all().data()));
  }
  const DType dtype = call.stored[range.result];
  const std::int64_t size = call.results[range.result].shape.product();
  Array value(dtype, size);
  Array low(dtype, size);
  Array high(dtype, size);
  std::vector<std::uint8_t> unspecified(size);
  if (fused.expect(inputs.data(), range.result, value.data(), low.data(), high.data(),
                   unspecified.data()) <= 0) {
    std::memset(value.data(), 0, value.size_bytes());
    return {.value = value.slice(range.begin, range.count), .leeway = leeway::unspecified};
  }
  Expected expected{.value = value.slice(range.begin, range.count)};
  if (is_inexact(dtype)) {
    expected.low = low.slice(range.begin, range.count);
    expected.high = high.slice(range.begin, range.count);
    expected.leeway = leeway::nan_payload | leeway::zero_sign;
  }
  for (const std::uint8_t flag : std::span(unspecified).subspan(range.begin, range.count)) {
    expected.element_leeway.push_back(flag != 0 ? leeway::unspecified : leeway::none);
  }
  return expected;
}

}  // namespace

Dims shape_of(const opcert_py_array& array) {
  Dims shape = Dims::filled(array.rank, 0);
  std::copy_n(array.shape, array.rank, shape.data());
  return shape;
}

Op fused_op(const std::string& name, const opcert_py_fused& fused) {
  const Examples examples(fused);
  Op op;
  op.spec = {.name = name,
             .dtypes = DTypeSet::from_bits(fused.dtypes),
             .domain = {.invalid_calls = false},
             .rule = [&fused](const Case& test, const Attrs&) { return infer_fused(fused, test); },
             .least_rank = examples.first().size(),
             .most_rank = examples.first().size(),
             .has_axis = true,
             .accumulates = examples.first().size() < 3,
             .variants = {variant_for("any extents", examples, 0),
                          variant_for("the example's last extent", examples, 1),
                          variant_for("the example's extents", examples, max_rank)}};
  for (std::size_t i = 0; i < examples.all().size(); ++i) {
    op.spec.params.push_back(param_for(examples.all()[i], i));
  }
  op.reference = {
      .op = name,
      .expect = [&fused](const Call& call,
                         const Range& range) { return expect_fused(fused, call, range); },
      .granule =
          [](const Call& call, int result) {
            return std::max<std::int64_t>(call.results[result].shape.product(), 1);
          }};
  return op;
}

}  // namespace opcert::python
