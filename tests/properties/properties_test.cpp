// Laws that the built-in kernels keep on zero-dim, empty and non-contiguous tensors. They need no
// reference, so they hold it and the kernels to an outside truth.
#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <opcert/harness/execution/executor.h>
#include <opcert/harness/tensor.h>
#include <opcert/specs/generators.h>

#include <sstream>

namespace opcert {
namespace {

const Catalogue& catalogue() {
  static const Catalogue ops = Catalogue::builtin();
  return ops;
}

// Seeded, and not through RC_PARAMS, whose `reproduce` would let a property pass on no case.
template <class Property>
rc::detail::TestResult search(Property property) {
  rc::detail::TestParams params;
  params.seed = 20261;
  params.maxSuccess = 150;
  rc::detail::TestListenerAdapter silent;
  return rc::detail::checkTestable(property, rc::detail::TestMetadata{}, params, silent,
                                   std::unordered_map<std::string, rc::detail::Reproduce>{});
}

template <class Property>
void expect_holds(Property property) {
  const rc::detail::TestResult result = search(property);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << message.str();
}

struct Subject {
  const char* backend;
  gen::Tensors tensors;
  const char* name;
};

class Property : public testing::TestWithParam<Subject> {
 protected:
  void SetUp() override {
    const bool cuda = std::string_view(GetParam().backend) == "cuda";
    if (cuda && !Device::has_cuda()) GTEST_SKIP() << "no GPU";
    device_ = cuda ? Device::cuda() : Device::host();
    backend_ = Backend::load(GetParam().backend);
  }

  static InputSpec draw(DTypeSet dtypes = all_dtypes) {
    return *gen::tensors(GetParam().tensors, dtypes);
  }

  Tensor build(const Layout& layout, const Array& values) const {
    return input(layout.shape)
        .strides(layout.strides)
        .offset(layout.span_begin())
        .data(values)
        .build(*device_);
  }
  Tensor build(const InputSpec& spec) const { return build(spec.layout, Values(spec).all()); }

  // A `new` call through the C interface.
  Tensor call(const std::string& op, const std::vector<Tensor>& inputs, Attrs given = {}) const {
    const Attrs attrs = resolve_attrs(catalogue().at(op).spec, {.attrs = std::move(given)});
    std::vector<opcert_attr> c_attrs;
    for (const auto& [key, value] : attrs) {
      opcert_attr& attr = c_attrs.emplace_back(opcert_attr{.name = key.c_str()});
      if (const auto* integer = std::get_if<std::int64_t>(&value)) {
        attr.value = {
            .kind = OPCERT_VALUE_INTEGER, .count = 1, .integers = integer, .integer = *integer};
        attr.given = 1;
      }
    }
    std::vector<opcert_value> c_inputs;
    c_inputs.reserve(inputs.size());
    for (const Tensor& one : inputs)
      c_inputs.push_back({.kind = OPCERT_VALUE_TENSOR, .tensor = &one.view()});

    struct Context {
      Device device;
      std::optional<Tensor> result;
    } context{*device_, {}};
    const opcert_call c_call{
        .struct_size = sizeof(opcert_call),
        .op = op.c_str(),
        .inputs = c_inputs.data(),
        .attrs = c_attrs.data(),
        .input_count = static_cast<std::int32_t>(c_inputs.size()),
        .attr_count = static_cast<std::int32_t>(c_attrs.size()),
        .stream = device_->stream(),
        .request_result =
            [](const opcert_call* self, std::int32_t, DLDataType type, std::int32_t rank,
               const std::int64_t* shape) {
              Context& own = *static_cast<Context*>(self->context);
              own.result = output(Dims(std::span(shape, rank)))
                               .dtype(dtype_from_dlpack(type.code, type.bits).value())
                               .build(own.device);
              return &own.result->view();
            },
        .scratch = [](const opcert_call*, std::uint64_t) -> void* { return nullptr; },
        .set_message = [](const opcert_call*, const char* message) { ADD_FAILURE() << message; },
        .note_path = [](const opcert_call*, const char*) {},
        .pause_clock = [](const opcert_call*, std::int32_t) {},
        .context = &context};
    RC_ASSERT(backend_->table().run(backend_->table().state, &c_call) == OPCERT_OK);
    RC_ASSERT(context.result.value().check_guards().passed());
    return *context.result;
  }

 private:
  std::optional<Device> device_;
  std::optional<Backend> backend_;
};

// RapidCheck cannot print an Array.
bool same(const Array& a, const Array& b) { return a == b; }

TEST_P(Property, WhatIsBuiltReadsBackTheSame) {
  expect_holds([this] {
    const InputSpec spec = draw();
    const Tensor tensor = build(spec);
    RC_ASSERT(same(tensor.read(), Values(spec).all()));
    RC_ASSERT(tensor.check_guards().passed());
  });
}

TEST_P(Property, AResultDoesNotDependOnLayout) {
  expect_holds([this] {
    const InputSpec spec = draw(floating_dtypes | integer_dtypes);
    const Tensor x = build(spec);
    const Tensor y = build(*gen::layouts_of(spec.shape()), x.read());
    for (const char* op : {"round", "fft_fftshift", "hstack"}) {
      RC_ASSERT(same(call(op, {x}).read(), call(op, {y}).read()));
    }
  });
}

TEST_P(Property, FftshiftUndoesIfftshift) {
  expect_holds([this] {
    const Tensor x = build(draw());
    const Tensor back = call("fft_fftshift", {call("fft_ifftshift", {x})});
    RC_ASSERT(back.shape() == x.shape());
    RC_ASSERT(same(back.read(), x.read()));
  });
}

TEST_P(Property, SplittingUndoesCat) {
  expect_holds([this] {
    const InputSpec spec = draw();
    const Dims& shape = spec.shape();
    const InputSpec other =
        InputSpec::tensor(spec.dtype, *gen::layouts_of(shape), *gen::data(spec.dtype, shape));
    const std::vector<Tensor> parts{build(spec), build(other)};
    // cat takes no 0-dim tensors; stack is its form for those.
    const int dim = *rc::gen::resize(100, rc::gen::inRange(0, std::max(shape.size(), 1)));
    const Array joined =
        call(shape.empty() ? "stack" : "cat", parts, {{"dim", std::int64_t{dim}}}).read();
    RC_ASSERT(joined.size() == 2 * shape.product());
    const std::int64_t run = shape.product(dim, shape.size());
    const std::array values{parts[0].read(), parts[1].read()};
    for (std::int64_t piece = 0; piece * run < joined.size(); ++piece) {
      RC_ASSERT(
          same(joined.slice(piece * run, run), values[piece % 2].slice(piece / 2 * run, run)));
    }
  });
}

TEST_P(Property, RoundIsIdempotent) {
  expect_holds([this] {
    const Tensor once = call("round", {build(draw(floating_dtypes | integer_dtypes))});
    RC_ASSERT(same(call("round", {once}).read(), once.read()));
  });
}

std::string subject_name(const testing::TestParamInfo<Subject>& subject) {
  return std::string(subject.param.backend) + '_' + subject.param.name;
}

INSTANTIATE_TEST_SUITE_P(
    Kernels, Property,
    testing::Values(Subject{"host", gen::Tensors::zero_dim, "zero_dim"},
                    Subject{"host", gen::Tensors::empty, "empty"},
                    Subject{"host", gen::Tensors::non_contiguous, "non_contiguous"},
                    Subject{"cuda", gen::Tensors::zero_dim, "zero_dim"},
                    Subject{"cuda", gen::Tensors::empty, "empty"},
                    Subject{"cuda", gen::Tensors::non_contiguous, "non_contiguous"}),
    subject_name);

TEST(Generators, DrawnCasesPassOnTheHostKernels) {
  Executor executor(catalogue(), Backend::load("host"));
  for (const char* op : {"copy", "round", "cat", "roll"}) {
    const rc::Gen<Case> cases = gen::cases(catalogue().at(op).spec);
    expect_holds([&] { RC_ASSERT(executor.run(*cases).passed()); });
  }
}

TEST(Generators, ACounterexampleShrinksToTheSimplestLayout) {
  const rc::detail::TestResult result =
      search([] { RC_ASSERT((*gen::layouts()).is_contiguous()); });
  ASSERT_TRUE(result.is<rc::detail::FailureResult>());
  // The two smallest views that are not contiguous; neither leads to the other.
  const std::string layout = result.get<rc::detail::FailureResult>().counterExample.at(0).second;
  EXPECT_TRUE(layout == "[2] strides (2) offset 0" || layout == "[2,2] strides (1,2) offset 0")
      << layout;
}

}  // namespace
}  // namespace opcert
