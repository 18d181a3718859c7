#include <opcert/harness/python/fused.h>

#include <opcert/specs/draw.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <unordered_map>

namespace opcert::python {
namespace {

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

  // Tensors that came without data get the default.
  Case to_case() const {
    Case test{.attrs = attrs()};
    for (const opcert_py_array& array : tensors) {
      InputSpec input = InputSpec::tensor(dtype_of(array), Layout::row_major(shape_of(array)));
      if (array.strides != nullptr) {
        std::copy_n(array.strides, array.rank, input.layout.strides.data());
        input.data = values_of(array);
      }
      test.inputs.push_back(std::move(input));
    }
    return test;
  }

  // All of it but the values, which it has a hash of.
  std::string digest() const {
    std::string bytes;
    const auto add = [&](const auto& value) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    };
    std::ranges::for_each(numbers_, add);
    for (const opcert_py_array& array : tensors) {
      const Dims shape = shape_of(array);
      const std::size_t size =
          array.data != nullptr ? shape.product() * size_of(dtype_of(array)) : 0;
      add(array.dtype);
      add(array.rank);
      std::ranges::for_each(shape, add);
      add(std::hash<std::string_view>()({static_cast<const char*>(array.data), size}));
    }
    return bytes;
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

}  // namespace

// Python's answers, kept: a plan draws ten times the cases that it keeps, and asks about each.
class FusedOp::Answers {
 public:
  explicit Answers(const opcert_py_fused& fused) : fused_(fused) {}

  void draw(Draw& draw) {
    const std::optional<Case>& call = call_like(draw);
    if (!call) return draw.reject();
    for (const InputSpec& input : call->inputs) {
      if (input.data.kind == DataKind::custom) {
        draw.tensor(input.shape(), input.dtype, input.data);
      } else if (input.dtype == boolean) {
        const double share = draw.random().pick({0.1, 0.5, 0.5, 0.9});
        draw.tensor(input.shape(), boolean,
                    DataSpec::of(DataKind::bernoulli, share, 0, draw.random().bits() >> 40U));
      } else {
        draw.tensor(input.shape(), input.dtype);
      }
    }
    for (const auto& [name, value] : call->attrs) draw.attr(name, value);
  }

  struct Outline {
    Inference inference;
    double work = 0;
  };

  Outline outline(const Case& test) {
    Message message(fused_);
    message.set_attrs(test.attrs);
    std::vector<Array> shown(test.inputs.size());
    for (std::size_t i = 0; i < test.inputs.size(); ++i) {
      const InputSpec& input = test.inputs[i];
      if (fused_.params[i].is_shown != 0) {
        if (!holds_its_values(input)) return {Inference::invalid("its layout has too few places")};
        shown[i] = Values(input).all();
      }
      message.tensors[i] = array_of(input.dtype, input.shape(), shown[i].data());
    }
    const auto [place, is_new] = outlines_.try_emplace(message.digest());
    if (is_new) place->second = ask(message);
    return place->second;
  }

 private:
  // What the plan means by a shape. Each class gets only a few calls, as each costs a run of the
  // reference.
  using ShapeClass = std::tuple<DType, int, int, std::int64_t, bool, int>;

  const std::optional<Case>& call_like(Draw& draw) {
    const Dims& shape = draw.shape();
    const auto [least, most] = std::ranges::minmax(shape);
    const ShapeClass shape_class{
        draw.dtype(),
        std::bit_width(static_cast<std::uint64_t>(most)),
        std::bit_width(static_cast<std::uint64_t>(shape.product())) / 3,
        std::min<std::int64_t>(least, 2),
        most % 16 == 0,
        draw.random().below(fused_.calls_per_class * (most < 16 && least > 0 ? 4 : 1))};
    const auto [place, is_new] = calls_.try_emplace(shape_class);
    const auto seed = static_cast<std::int64_t>(draw.random().bits() >> 8U);
    if (!is_new) return place->second;
    Message message(fused_);
    const opcert_py_array like = array_of(draw.dtype(), shape);
    if (fused_.draw(message.get(), &like, draw.axis(), seed) > 0) place->second = message.to_case();
    return place->second;
  }

  static bool holds_its_values(const InputSpec& input) {
    if (input.data.kind != DataKind::custom || !input.layout.overlaps_itself()) return true;
    Case alone{.inputs = {input}};
    reconcile(alone);
    return alone.inputs[0].data.values == input.data.values;
  }

  Outline ask(Message& message) const {
    Outline outline;
    std::vector<opcert_py_array> results(fused_.most_results);
    results.resize(std::max(fused_.infer(message.get(), results.data(), &outline.work), 0));
    if (results.empty()) return {Inference::invalid("it is unlike the example, or too large")};
    for (const opcert_py_array& result : results) {
      outline.inference.results.push_back({dtype_of(result), shape_of(result), result.updates});
    }
    return outline;
  }

  const opcert_py_fused& fused_;
  std::map<ShapeClass, std::optional<Case>> calls_;
  std::unordered_map<std::string, Outline> outlines_;
};

namespace {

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

FusedOp::FusedOp(std::string name, const opcert_py_fused& fused)
    : name_(std::move(name)), fused_(fused), answers_(std::make_shared<Answers>(fused)) {}

Op FusedOp::op(Data data) const {
  const opcert_py_fused& fused = fused_;
  Op op;
  // The plan's shapes only suggest extents, so a few ranks serve operands of any.
  op.spec = {
      .name = name_,
      .dtypes = DTypeSet::from_bits(fused.dtypes),
      .domain = {.ranks = fused.ranks, .invalid_calls = false},
      .rule = [answers = answers_](const Case& test,
                                   const Attrs&) { return answers->outline(test).inference; },
      .least_rank = 2,
      .most_rank = 3,
      .has_axis = true,
      .accumulates = true,
      .variants = {
          {"like the example", [answers = answers_](Draw& draw) { answers->draw(draw); }}}};
  for (const opcert_py_param& param : std::span(fused.params, fused.param_count)) {
    op.spec.params.push_back(param_for(param));
  }
  op.reference = {.op = name_,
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

bool FusedOp::sample(Data data, int index, int attempt, std::optional<Case>& test) const {
  Message message(fused_);
  const std::int32_t status = fused_.sample(message.get(), data == Data::random, index, attempt);
  test.reset();
  if (status <= 0) return status < 0;
  test = message.to_case();
  test->name = data == Data::random ? "random data" : "the example";
  test->op = name_;
  return true;
}

double FusedOp::work_of(const Case& test) const {
  double work = answers_->outline(test).work * (test.repeats > 1 ? 1.5 : 1);
  for (const Case& earlier : test.before) work += work_of(earlier) / 2;
  return work;
}

}  // namespace opcert::python
