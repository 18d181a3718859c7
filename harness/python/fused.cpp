#include <opcert/harness/python/fused.h>

#include <opcert/specs/error.h>

#include <algorithm>
#include <cstring>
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
  explicit Message(std::span<const Param> params) : params_(params) {
    tensors.resize(std::ranges::count_if(params_, &Param::is_input));
    numbers_.resize(params_.size() - tensors.size());
    call_ = {tensors.data(), numbers_.data()};
  }
  Message(std::span<const Param> params, const Call& call) : Message(params) {
    set_attrs(call.attrs);
    std::ranges::transform(call.inputs, tensors.begin(), [](const Values& input) {
      return array_of(input.dtype(), input.shape(), input.all().data());
    });
  }
  Message(const Message&) = delete;
  Message& operator=(const Message&) = delete;

  opcert_py_call* get() { return &call_; }

  // Text goes as its position among the choices.
  void set_attrs(const Attrs& attrs) {
    for (std::size_t i = 0; i < numbers_.size(); ++i) {
      const Param& param = number(i);
      const auto& texts = param.choices;
      numbers_[i] = param.type == ParamType::text
                        ? double(std::ranges::find(texts, attrs.text(param.name)) - texts.begin())
                        : attrs.number(param.name);
    }
  }

  Attrs attrs() const {
    Attrs attrs;
    for (std::size_t i = 0; i < numbers_.size(); ++i) {
      const Param& param = number(i);
      Attr value = numbers_[i];
      if (param.type == ParamType::flag) value = numbers_[i] != 0;
      if (param.type == ParamType::integer) value = static_cast<std::int64_t>(numbers_[i]);
      if (param.type == ParamType::text) value = param.choices.at(std::size_t(numbers_[i]));
      attrs.set(param.name, std::move(value));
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
  const Param& number(std::size_t index) const { return params_[tensors.size() + index]; }

  std::span<const Param> params_;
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

// Python's answers, kept: each takes a run of the reference, and a case is asked about many times.
class FusedOp::Answers {
 public:
  Answers(const std::string& name, const opcert_py_fused& fused) : fused_(fused) {
    const DTypeSet dtypes = DTypeSet::from_bits(fused.dtypes);
    if (fused.plan != nullptr) {
      Declaration declaration(name, dtypes, fused.plan->signature);
      spec = declaration.spec;
      add_calls(std::move(declaration));
    } else {
      spec = {.name = name,
              .dtypes = dtypes,
              .domain = {.dtypes = known_dtypes, .invalid_calls = false},
              .rule = [this](const Case& test, const Attrs&) { return outline(test).inference; }};
      std::ranges::transform(std::span(fused.params, fused.param_count),
                             std::back_inserter(spec.params), param_for);
    }
  }

  // See opcert_py_fused::sample.
  std::int32_t sample(Data data, int index, int attempt, std::optional<Case>& test) {
    if (calls && data == Data::random) {
      const opcert_py_plan& plan = *fused_.plan;
      if (!samples_) samples_ = calls->for_statistics(plan.random_shapes, plan.seed);
      if (index >= std::ssize(*samples_)) return 0;
      const std::uint64_t seed = derive_seed(derive_seed(plan.seed, index), attempt);
      test = calls->with_random_data((*samples_)[index], seed);
      return test ? 1 : -1;
    }
    Message message(spec.params);
    const std::int32_t status = fused_.sample(message.get(), data == Data::random, index, attempt);
    if (status > 0) test = message.to_case();
    return status;
  }

  OpSpec spec;
  std::optional<FusedCalls> calls;

 private:
  void add_calls(Declaration declaration) {
    std::optional<Case> example;
    for (int index = 0; !example; ++index) {
      if (sample(Data::any, index, 0, example) == 0) throw Error("its example cannot be made");
    }
    Domain domain = from_c(fused_.plan->domain);
    domain.dtypes = known_dtypes;
    domain.max_elements = fused_.plan->most_elements;
    calls.emplace(std::move(declaration),
                  FusedCalls::Python{std::bind_front(&Answers::outline, this),
                                     std::bind_front(&Answers::values, this)},
                  *example, domain);
    spec = calls->spec();
  }

  std::optional<DataSpec> values(int input, const InputSpec& like, std::uint64_t seed,
                                 int skew) const {
    opcert_py_array array = array_of(like.dtype, like.shape());
    const int status = fused_.plan->draw(&array, input, static_cast<std::int64_t>(seed), skew);
    if (status == 0) throw Error("the values of " + spec.params[input].name + " cannot be drawn");
    if (status < 0) return std::nullopt;
    return values_of(array);
  }

  Outline outline(const Case& test) {
    Message message(spec.params);
    // A case may have an attribute that only the harness reads.
    Case numbers;
    for (const auto& [name, value] : test.attrs) {
      if (spec.find_param(name) != nullptr) numbers.attrs.set(name, value);
    }
    message.set_attrs(resolve_attrs(spec, numbers));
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
    if (results.empty()) {
      outline.inference = Inference::invalid("the reference refuses it, or it is too large");
    }
    for (const opcert_py_array& result : results) {
      outline.inference.results.push_back({dtype_of(result), shape_of(result), result.updates});
    }
    return outline;
  }

  const opcert_py_fused& fused_;
  std::optional<std::vector<Case>> samples_;
  std::unordered_map<std::string, Outline> outlines_;
};

namespace {

Expected expect_fused(const opcert_py_fused& fused, std::span<const Param> params, Data data,
                      const Call& call, const Range& range) {
  const DType dtype = call.stored[range.result];
  opcert_py_expected given{.count = range.count};
  if (fused.expect(Message(params, call).get(), call.accuracy == Accuracy::fast,
                   data == Data::random, range.result, &given) <= 0) {
    return expected_from(nullptr, dtype, range.count);
  }
  return expected_from(&given, dtype, range.count);
}

std::optional<Violation> observe(const opcert_py_fused& fused, std::span<const Param> params,
                                 Data data, const Call& call, std::span<const Array> results) {
  std::vector<opcert_py_array> arrays;
  for (std::size_t i = 0; i < results.size(); ++i) {
    arrays.push_back(array_of(results[i].dtype(), call.results[i].shape, results[i].data()));
  }
  opcert_py_repeat repeat{.result = -1};
  fused.observe(Message(params, call).get(), call.accuracy == Accuracy::fast, data == Data::random,
                arrays.data(), &repeat);
  if (repeat.result < 0) return std::nullopt;
  return Violation{repeat.result, repeat.index, "an index is given twice, or is no candidate"};
}

}  // namespace

Expected expected_from(const opcert_py_expected* given, DType dtype, std::int64_t count) {
  if (given == nullptr) {
    Expected anything{.value = Array(dtype, count), .leeway = leeway::unspecified};
    std::memset(anything.value.data(), 0, anything.value.size_bytes());
    return anything;
  }
  const auto array = [&](const void* values) {
    return values == nullptr ? Array() : copy_of(values, dtype, count);
  };
  const auto reals = [&](const double* values) {
    return values == nullptr ? std::vector<double>() : std::vector(values, values + count);
  };
  Expected expected{.value = array(given->value),
                    .low = array(given->low),
                    .high = array(given->high),
                    .element_leeway = {given->leeway, given->leeway + count},
                    .exact = reals(given->exact),
                    .typical = {reals(given->typical), given->samples}};
  if (given->alternative != nullptr) expected.alternatives.push_back(array(given->alternative));
  return expected;
}

Dims shape_of(const opcert_py_array& array) {
  Dims shape = Dims::filled(array.rank, 0);
  std::copy_n(array.shape, array.rank, shape.data());
  return shape;
}

FusedOp::FusedOp(std::string name, const opcert_py_fused& fused)
    : name_(std::move(name)), fused_(fused), answers_(std::make_shared<Answers>(name_, fused)) {}

Op FusedOp::op(Data data) const {
  const opcert_py_fused& fused = fused_;
  Op op{.spec = answers_->spec};
  // The spec's functions refer to the answers, which these keep.
  op.reference = {
      .op = name_,
      .expect =
          [&fused, answers = answers_, data](const Call& call, const Range& range) {
            return expect_fused(fused, answers->spec.params, data, call, range);
          },
      .granule =
          [](const Call& call, int result) {
            return std::max<std::int64_t>(call.results[result].shape.product(), 1);
          },
      .verify =
          [&fused, answers = answers_, data](const Call& call, std::span<const Array> results) {
            return observe(fused, answers->spec.params, data, call, results);
          }};
  return op;
}

bool FusedOp::sample(Data data, int index, int attempt, std::optional<Case>& test) const {
  test.reset();
  const std::int32_t status = answers_->sample(data, index, attempt, test);
  if (status <= 0) return status < 0;
  test->name = data == Data::random ? "random data" : "the example";
  test->op = name_;
  return true;
}

const FusedCalls* FusedOp::calls() const { return answers_->calls ? &*answers_->calls : nullptr; }

PlannedCases FusedOp::planned(const Domain& domain, Profile profile, std::uint64_t seed) const {
  if (!answers_->calls) return {};
  const opcert_py_plan& plan = *fused_.plan;
  PlannedCases cases = answers_->calls->planned(
      domain, profile, seed, {plan.most_work, plan.call_work, plan.element_work});
  cases.skewed = answers_->calls->skewed((plan.random_shapes + 2) / 3, seed);
  return cases;
}

}  // namespace opcert::python
