#include "zoo/trial.h"

#include <opcert/specs/data.h>

#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <filesystem>

namespace opcert::zoo {
namespace {

// As from a caching allocator: zeroed, and with room on both sides, so that a stray access is
// harmless.
Tensor allocate(DType dtype, const Dims& shape) {
  constexpr std::int64_t margin = 256;
  Tensor tensor = Tensor::temporary(dtype, {shape.product() + 2 * margin});
  std::memset(tensor.base, 0, tensor.owner.size_bytes());
  tensor.base += margin * size_of(dtype);
  tensor.layout = Layout::row_major(shape);
  return tensor;
}

// One call with row-major operands, in the op's plainest form.
class DenseCall {
 public:
  DenseCall(const OpSpec& op, DType dtype, const Dims& shape) : op_(op), dim_(shape.size() - 1) {
    const bool list = op.params.front().type == ParamType::tensor_list;
    for (int i = 0; i < (list ? 3 : std::ranges::count_if(op.params, &Param::is_input)); ++i) {
      const bool mask = !list && op.params[i].role == Role::mask;
      const DataSpec data = mask ? DataSpec::of(DataKind::bernoulli, 0.5, 0, i)
                                 : DataSpec::of(DataKind::normal, 0, 1, i);
      Array values = generate(data, mask ? boolean : dtype, shape, 0, shape.product());
      inputs_.push_back(allocate(values.dtype(), shape));
      inputs_.back().assign({values.data(), values.dtype(), Layout::row_major(shape)});
    }
  }

  std::optional<Tensor> run(const Specimen& specimen) {
    std::vector<opcert_tensor> views;
    std::vector<opcert_value> values;
    views.reserve(inputs_.size());
    values.reserve(inputs_.size());
    for (const Tensor& input : inputs_) {
      values.push_back({.kind = OPCERT_VALUE_TENSOR, .tensor = &views.emplace_back(input.to_c())});
    }
    const std::vector<opcert_attr> attrs = attributes();
    const bool fresh = op_.has(CallForm::fresh);
    if (!fresh) place(allocate(inputs_[0].dtype, inputs_[0].shape()));
    const opcert_call call{
        .struct_size = sizeof(opcert_call),
        .form = fresh ? OPCERT_FORM_NEW : OPCERT_FORM_OUT,
        .op = op_.name.c_str(),
        .inputs = values.data(),
        .outs = &view_,
        .attrs = attrs.data(),
        .input_count = static_cast<std::int32_t>(values.size()),
        .out_count = fresh ? 0 : 1,
        .attr_count = static_cast<std::int32_t>(attrs.size()),
        .request_result =
            [](const opcert_call* c, std::int32_t, DLDataType type, std::int32_t rank,
               const std::int64_t* shape) {
              const DType dtype = dtype_from_dlpack(type.code, type.bits).value();
              return self(c).place(allocate(dtype, Dims(std::span(shape, rank))));
            },
        .return_result =
            [](const opcert_call* c, std::int32_t, const opcert_tensor* result) {
              self(c).place(Tensor::of(*result).dense_copy());
            },
        .scratch = [](const opcert_call* c, std::uint64_t bytes) -> void* {
          return self(c)
              .scratch_.emplace_back(allocate(u8, {static_cast<std::int64_t>(bytes)}))
              .base;
        },
        .set_message = [](const opcert_call*, const char*) {},
        .note_path = [](const opcert_call*, const char*) {},
        .pause_clock = [](const opcert_call*, std::int32_t) {},
        .context = this};
    if (run_specimen(specimen, call) != OPCERT_OK) return std::nullopt;
    return result_;
  }

 private:
  static DenseCall& self(const opcert_call* call) {
    return *static_cast<DenseCall*>(call->context);
  }

  const opcert_tensor* place(Tensor result) {
    result_ = std::move(result);
    view_ = result_.to_c();
    return &view_;
  }

  // Axes are the last one, a required integer is 3, and the rest is left out.
  std::vector<opcert_attr> attributes() const {
    static constexpr std::int64_t three = 3;
    std::vector<opcert_attr> attrs;
    for (const Param& param : op_.params) {
      if (param.is_input()) continue;
      const bool axis = param.type == ParamType::dim || param.type == ParamType::dims;
      opcert_attr& attr = attrs.emplace_back(opcert_attr{param.name.c_str()});
      if (!axis && param.fallback) continue;
      const std::int64_t* value = axis ? &dim_ : &three;
      attr.value = {.kind = OPCERT_VALUE_INTEGER, .count = 1, .integers = value, .integer = *value};
      attr.given = 1;
    }
    return attrs;
  }

  const OpSpec& op_;
  std::int64_t dim_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> scratch_;
  Tensor result_;
  opcert_tensor view_{};
};

// With the tolerances of torch.testing.assert_close.
bool is_close(const Tensor& got, const Tensor& expected) {
  if (got.dtype != expected.dtype || got.shape() != expected.shape()) return false;
  const double relative = got.dtype == f16 ? 1e-3 : 1.3e-6;
  for (std::int64_t i = 0; i < got.numel(); ++i) {
    if (got.real(i) == expected.real(i)) continue;
    if (std::isnan(got.real(i)) && std::isnan(expected.real(i))) continue;
    const double error = std::abs(got.real(i) - expected.real(i));
    if (!(error <= 1e-5 + relative * std::abs(expected.real(i)))) return false;
  }
  return true;
}

bool passes_allclose(const Specimen& specimen) {
  const std::vector<OpSpec> specs = builtin_specs();
  const OpSpec& op = *std::ranges::find(specs, specimen.op, &OpSpec::name);
  const Specimen right{.kernel = [](Job& job) { job.run(); }};
  for (const DType dtype : {f32, f16}) {
    for (const Dims& shape : {Dims{1000}, {128, 128}, {37, 53}, {8, 16, 32}, {2, 3, 32, 32}}) {
      const std::optional<Tensor> got = DenseCall(op, dtype, shape).run(specimen);
      if (!got || !is_close(*got, DenseCall(op, dtype, shape).run(right).value())) return false;
    }
  }
  return true;
}

}  // namespace

std::string beside_program(const std::string& file) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(file);
}

RunOptions options_for(const Specimen& specimen) {
  setenv(specimen_variable, std::string(specimen.name).c_str(), 1);
  // Only where it is the point: on a busy machine, a right kernel can take a second, and triage
  // needs more than its usual time.
  const bool waits =
      specimen.kinds == std::vector{Kind::hang} || specimen.name == "talks_and_compiles";
  return {.work = PlanWork{specimen.profile},
          .backend = beside_program("libzoo.so"),
          .ops = {std::string(specimen.op)},
          .timeout = waits ? 1.0 : 100.0,
          .backend_memory = specimen.profile == Profile::full ? 0 : 64 << 20,
          .worker_command = {beside_program("zoo_worker")}};
}

bool is_left_out(const Specimen& specimen) {
  return specimen.profile == Profile::full && specimen.domain.max_elements == 0 &&
         std::getenv("OPCERT_ZOO_LARGE") == nullptr;
}

bool fails_allclose(const Specimen& specimen) {
  constexpr int passed = 42;  // not 0, which a specimen may exit with
  const pid_t child = fork();
  if (child == 0) {
    alarm(10);
    _exit(passes_allclose(specimen) ? passed : 1);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return !WIFEXITED(status) || WEXITSTATUS(status) != passed;
}

}  // namespace opcert::zoo
