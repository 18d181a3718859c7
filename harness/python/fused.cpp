#include <opcert/harness/python/fused.h>

#include <opcert/specs/draw.h>

#include <algorithm>
#include <cstring>

namespace opcert::python {
namespace {

// The names of the variants, in the order of Variant in _fused/calls.py.
constexpr auto variant_names = std::to_array<std::string_view>(
    {"the first input's extents", "any extents", "one extent", "the example's extents"});

DType dtype_of(const opcert_py_array& array) { return static_cast<DType>(array.dtype); }

opcert_py_array array_of(DType dtype, const Dims& shape, const void* data = nullptr) {
  opcert_py_array array{
      .dtype = static_cast<std::int32_t>(dtype), .rank = shape.size(), .data = data};
  std::ranges::copy(shape, array.shape);
  return array;
}

Array copy_of(const void* data, DType dtype, std::int64_t size) {
  Array array(dtype, size);
  if (size > 0) std::memcpy(array.data(), data, array.size_bytes());
  return array;
}

DataSpec values_of(const opcert_py_array& array) {
  return DataSpec::custom(copy_of(array.data, dtype_of(array), shape_of(array).product()));
}

// A call on its way to Python, or from there.
class Message {
 public:
  explicit Message(const opcert_py_fused& fused) : params_(fused.params, fused.param_count) {
    const auto is_tensor = [](const opcert_py_param& one) { return one.kind <= OPCERT_PY_INDICES; };
    tensors.resize(std::ranges::count_if(params_, is_tensor));
    numbers_.resize(params_.size() - tensors.size());
    call_ = {tensors.data(), numbers_.data()};
  }
  Message(const opcert_py_fused& fused, const Call& call) : Message(fused) {
    set_attrs(call.attrs);
    std::ranges::transform(call.inputs, tensors.begin(), [](const Values& input) {
      return array_of(input.dtype(), input.shape(), input.all().data());
    });
  }
  Message(const Message&) = delete;
  Message& operator=(const Message&) = delete;

  opcert_py_call* get() { return &call_; }

  void set_attrs(const Attrs& attrs) {
    for (std::size_t i = 0; i < numbers_.size(); ++i) numbers_[i] = attrs.number(number(i).name);
  }

  Attrs attrs() const {
    Attrs attrs;
    for (std::size_t i = 0; i < numbers_.size(); ++i) {
      Attr value = numbers_[i];
      if (number(i).kind == OPCERT_PY_FLAG) value = numbers_[i] != 0;
      if (number(i).kind == OPCERT_PY_INTEGER) value = static_cast<std::int64_t>(numbers_[i]);
      attrs.set(number(i).name, std::move(value));
    }
    return attrs;
  }

  std::vector<opcert_py_array> tensors;

 private:
  const opcert_py_param& number(std::size_t index) const { return params_[tensors.size() + index]; }

  std::span<const opcert_py_param> params_;
  std::vector<double> numbers_;
  opcert_py_call call_{};
};

Param param_for(const opcert_py_param& given) {
  Param param{.name = given.name};
  switch (given.kind) {
    case OPCERT_PY_VALUES:
      std::tie(param.low, param.high) = std::pair(given.low, given.high);
      break;
    case OPCERT_PY_MASK: param.role = Role::mask; break;
    case OPCERT_PY_INDICES: param.role = Role::index; break;
    case OPCERT_PY_FLAG: param.type = ParamType::flag; break;
    case OPCERT_PY_INTEGER: param.type = ParamType::integer; break;
    default: param.type = ParamType::number; break;
  }
  return param;
}

void draw_call(const opcert_py_fused& fused, int variant, Draw& draw) {
  Message message(fused);
  const opcert_py_array like = array_of(draw.dtype(), draw.shape());
  const auto seed = static_cast<std::int64_t>(draw.random().bits() >> 8U);
  if (fused.draw(message.get(), variant, &like, draw.axis(), seed) <= 0) return draw.reject();
  for (const opcert_py_array& array : message.tensors) {
    if (array.strides != nullptr) {
      draw.tensor(shape_of(array), dtype_of(array), values_of(array));
    } else if (dtype_of(array) == boolean) {
      const double share = draw.random().pick({0.1, 0.5, 0.5, 0.9});
      draw.tensor(shape_of(array), boolean,
                  DataSpec::of(DataKind::bernoulli, share, 0, draw.random().bits() >> 40U));
    } else {
      draw.tensor(shape_of(array), dtype_of(array));
    }
  }
  for (const auto& [name, value] : message.attrs()) draw.attr(name, value);
}

Inference infer_fused(const opcert_py_fused& fused, const Case& test, double& work) {
  Message message(fused);
  message.set_attrs(test.attrs);
  std::vector<Array> shown(test.inputs.size());
  for (std::size_t i = 0; i < test.inputs.size(); ++i) {
    const InputSpec& input = test.inputs[i];
    if (fused.params[i].is_shown != 0) {
      shown[i] = Values(input).all();
      if (input.data.kind == DataKind::custom && input.layout.overlaps_itself() &&
          shown[i] != generate(input.data, input.dtype, input.shape(), 0, shown[i].size())) {
        return Inference::invalid("its layout cannot hold its values");
      }
    }
    message.tensors[i] = array_of(input.dtype, input.shape(), shown[i].data());
  }
  std::vector<opcert_py_array> results(fused.most_results);
  results.resize(std::max(fused.infer(message.get(), results.data(), &work), 0));
  if (results.empty()) return Inference::invalid("it is unlike the example, or too large");
  Inference inference;
  for (const opcert_py_array& result : results) {
    inference.results.push_back({dtype_of(result), shape_of(result), result.updates});
  }
  return inference;
}

Expected expect_fused(const opcert_py_fused& fused, Data data, const Call& call,
                      const Range& range) {
  const DType dtype = call.stored[range.result];
  opcert_py_expected given{.count = range.count};
  if (fused.expect(Message(fused, call).get(), call.accuracy == Accuracy::fast,
                   data == Data::random, range.result, &given) <= 0) {
    Expected anything{.value = Array(dtype, range.count), .leeway = leeway::unspecified};
    std::memset(anything.value.data(), 0, anything.value.size_bytes());
    return anything;
  }
  const auto array = [&](const void* values) {
    return values == nullptr ? Array() : copy_of(values, dtype, range.count);
  };
  const auto reals = [&](const double* values) {
    return values == nullptr ? std::vector<double>() : std::vector(values, values + range.count);
  };
  Expected expected{.value = array(given.value),
                    .low = array(given.low),
                    .high = array(given.high),
                    .element_leeway = {given.leeway, given.leeway + range.count},
                    .exact = reals(given.exact),
                    .typical = {reals(given.typical), given.samples}};
  if (given.alternative != nullptr) expected.alternatives.push_back(array(given.alternative));
  return expected;
}

std::optional<Violation> observe(const opcert_py_fused& fused, Data data, const Call& call,
                                 std::span<const Array> results) {
  std::vector<opcert_py_array> arrays;
  for (std::size_t i = 0; i < results.size(); ++i) {
    arrays.push_back(array_of(results[i].dtype(), call.results[i].shape, results[i].data()));
  }
  opcert_py_repeat repeat{.result = -1};
  fused.observe(Message(fused, call).get(), call.accuracy == Accuracy::fast, data == Data::random,
                arrays.data(), &repeat);
  if (repeat.result < 0) return std::nullopt;
  return Violation{repeat.result, repeat.index, "an index is given twice, or is no candidate"};
}

}  // namespace

Dims shape_of(const opcert_py_array& array) {
  Dims shape = Dims::filled(array.rank, 0);
  std::copy_n(array.shape, array.rank, shape.data());
  return shape;
}

Op fused_op(const std::string& name, const opcert_py_fused& fused, Data data) {
  Op op;
  // The plan's shapes only suggest extents, so a few ranks serve operands of any.
  op.spec = {.name = name,
             .dtypes = DTypeSet::from_bits(fused.dtypes),
             .domain = {.invalid_calls = false},
             .rule =
                 [&fused](const Case& test, const Attrs&) {
                   double work = 0;
                   return infer_fused(fused, test, work);
                 },
             .least_rank = 2,
             .most_rank = 3,
             .has_axis = true,
             .accumulates = true};
  for (int variant = 0; variant < std::ssize(variant_names); ++variant) {
    op.spec.variants.push_back({std::string(variant_names[variant]), [&fused, variant](Draw& draw) {
                                  draw_call(fused, variant, draw);
                                }});
  }
  for (const opcert_py_param& param : std::span(fused.params, fused.param_count)) {
    op.spec.params.push_back(param_for(param));
  }
  op.reference = {.op = name,
                  .expect =
                      [&fused, data](const Call& call, const Range& range) {
                        return expect_fused(fused, data, call, range);
                      },
                  .granule =
                      [](const Call& call, int result) {
                        return std::max<std::int64_t>(call.results[result].shape.product(), 1);
                      },
                  .verify =
                      [&fused, data](const Call& call, std::span<const Array> results) {
                        return observe(fused, data, call, results);
                      }};
  return op;
}

bool draw_sample(const std::string& name, const opcert_py_fused& fused, Data data, int index,
                 int attempt, std::optional<Case>& test) {
  Message message(fused);
  const std::int32_t status = fused.sample(message.get(), data == Data::random, index, attempt);
  test.reset();
  if (status <= 0) return status < 0;
  test = Case{.name = data == Data::random ? "random data" : "the example",
              .op = name,
              .attrs = message.attrs()};
  for (const opcert_py_array& array : message.tensors) {
    Dims strides = shape_of(array);
    std::copy_n(array.strides, array.rank, strides.data());
    test->inputs.push_back(InputSpec::tensor(
        dtype_of(array), Layout::strided(shape_of(array), strides), values_of(array)));
  }
  return true;
}

double work_of(const opcert_py_fused& fused, const Case& test) {
  double work = 0;
  infer_fused(fused, test, work);
  work *= test.repeats > 1 ? 1.5 : 1;
  for (const Case& earlier : test.before) work += work_of(fused, earlier) / 2;
  return work;
}

}  // namespace opcert::python
