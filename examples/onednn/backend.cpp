// oneDNN's CPU primitives as a backend. Each op says what the library offers, and maps a call to
// one primitive.
#include <opcert/backend.h>

#include <oneapi/dnnl/dnnl.hpp>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <unordered_map>

namespace {

using dnnl::algorithm;
using dnnl::memory;
using Dims = memory::dims;

constexpr auto inference = dnnl::prop_kind::forward_inference;

const dnnl::engine& cpu() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

// A tensor as one of that rank, by leading dims of extent 1.
memory view(const opcert_tensor& tensor, int rank = 1) {
  const DLTensor& dl = tensor.dl;
  Dims shape(std::max(rank - dl.ndim, 0), 1);
  shape.insert(shape.end(), dl.shape, dl.shape + dl.ndim);
  return {{shape, memory::data_type::f32, Dims()}, cpu(), opcert_data(&tensor)};
}

memory input(const opcert_call& call, int index, int rank = 1) {
  return view(*call.inputs[index].tensor, rank);
}

memory output(const opcert_call& call, int rank = 1) { return view(call.outs[0], rank); }

memory reshaped(const memory& tensor, const Dims& shape) {
  return {tensor.get_desc().reshape(shape), cpu(), tensor.get_data_handle()};
}

void execute(const dnnl::primitive& primitive, const std::unordered_map<int, memory>& arguments) {
  dnnl::stream stream(cpu());
  primitive.execute(stream, arguments);
  stream.wait();
}

// An attribute for height and width, plus `offset`. One without a value is `fallback`.
Dims pair(const opcert_call& call, const char* name, int offset = 0, const Dims& fallback = {}) {
  const opcert_value* value = opcert_find_attr(&call, name);
  if (value == nullptr || value->count == 0) return fallback;
  return {value->integers[0] + offset, value->integers[value->count - 1] + offset};
}

using Kernel = std::function<void(const opcert_call&)>;

Kernel eltwise(algorithm kind, float alpha = 0) {
  return [=](const opcert_call& call) {
    const memory x = input(call, 0);
    const memory y = output(call);
    execute(dnnl::eltwise_forward({cpu(), inference, kind, x.get_desc(), y.get_desc(), alpha, 0}),
            {{DNNL_ARG_SRC, x}, {DNNL_ARG_DST, y}});
  };
}

Kernel binary(algorithm kind) {
  return [=](const opcert_call& call) {
    const memory a = input(call, 0);
    const memory b = input(call, 1);
    const memory y = output(call);
    execute(dnnl::binary({cpu(), kind, a.get_desc(), b.get_desc(), y.get_desc()}),
            {{DNNL_ARG_SRC_0, a}, {DNNL_ARG_SRC_1, b}, {DNNL_ARG_DST, y}});
  };
}

void softmax(const opcert_call& call) {
  const memory x = input(call, 0);
  const memory y = output(call);
  const int rank = x.get_desc().get_ndims();
  const int axis = static_cast<int>(opcert_find_attr(&call, "dim")->integer + rank) % rank;
  execute(dnnl::softmax_forward(
              {cpu(), inference, algorithm::softmax_accurate, x.get_desc(), y.get_desc(), axis}),
          {{DNNL_ARG_SRC, x}, {DNNL_ARG_DST, y}});
}

void product(const opcert_call& call) {
  const memory a = input(call, 0);
  const memory b = input(call, 1);
  const memory y = output(call);
  execute(dnnl::matmul({cpu(), a.get_desc(), b.get_desc(), y.get_desc()}),
          {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, y}});
}

void convolution(const opcert_call& call) {
  const memory x = input(call, 0, 4);
  const memory y = output(call, 4);
  const memory bias = call.inputs[2].tensor != nullptr ? input(call, 2) : memory({}, cpu());
  // oneDNN gives the groups a dim of their own, and counts dilation from 0.
  const std::int64_t groups = opcert_find_attr(&call, "groups")->integer;
  Dims shape = input(call, 1).get_desc().get_dims();
  shape[0] /= groups;
  shape.insert(shape.begin(), groups);
  const memory weight = reshaped(input(call, 1), shape);
  const Dims padding = pair(call, "padding");
  execute(
      dnnl::convolution_forward({cpu(), inference, algorithm::convolution_direct, x.get_desc(),
                                 weight.get_desc(), bias.get_desc(), y.get_desc(),
                                 pair(call, "stride"), pair(call, "dilation", -1), padding,
                                 padding}),
      {{DNNL_ARG_SRC, x}, {DNNL_ARG_WEIGHTS, weight}, {DNNL_ARG_BIAS, bias}, {DNNL_ARG_DST, y}});
}

void pooling(const opcert_call& call) {
  algorithm kind = algorithm::pooling_max;
  if (const opcert_value* all = opcert_find_attr(&call, "count_include_pad")) {
    kind = all->integer != 0 ? algorithm::pooling_avg_include_padding
                             : algorithm::pooling_avg_exclude_padding;
  }
  const memory x = input(call, 0, 4);
  const memory y = output(call, 4);
  const Dims window = pair(call, "kernel_size");
  const Dims padding = pair(call, "padding");
  execute(dnnl::pooling_forward({cpu(),
                                 inference,
                                 kind,
                                 x.get_desc(),
                                 y.get_desc(),
                                 pair(call, "stride", 0, window),
                                 window,
                                 {0, 0},
                                 padding,
                                 padding}),
          {{DNNL_ARG_SRC, x}, {DNNL_ARG_DST, y}});
}

struct Offer {
  Kernel kernel;
  const char* attributes = "";
  std::uint32_t limits = 0;
  std::int64_t ulps = 0;
  double absolute_error = 0;
};

const std::map<std::string, Offer>& offers() {
  constexpr std::uint32_t same_shapes = OPCERT_NO_NUMBERS | OPCERT_NO_BROADCASTING;
  static const std::map<std::string, Offer> all{
      {"abs", {eltwise(algorithm::eltwise_abs)}},
      {"sqrt", {eltwise(algorithm::eltwise_sqrt)}},
      {"round", {eltwise(algorithm::eltwise_round), "decimals = None | 0"}},
      {"relu", {eltwise(algorithm::eltwise_relu)}},
      {"exp", {eltwise(algorithm::eltwise_exp), "", OPCERT_NO_SUBNORMALS}},
      {"log", {eltwise(algorithm::eltwise_log), "", 0, 16, 4e-6}},
      {"tanh", {eltwise(algorithm::eltwise_tanh)}},
      {"sigmoid", {eltwise(algorithm::eltwise_logistic), "", OPCERT_NO_SUBNORMALS}},
      {"add", {binary(algorithm::binary_add), "alpha = 1", same_shapes}},
      {"mul", {binary(algorithm::binary_mul), "", same_shapes}},
      {"div", {binary(algorithm::binary_div), "rounding_mode = None", same_shapes}},
      {"softmax", {softmax, "", OPCERT_NO_SUBNORMALS}},
      {"mm", {product}},
      {"bmm", {product}},
      {"conv2d", {convolution, "padding = 0..inf"}},
      // With dilation a window may hold only padding, which is the least float here and not -inf.
      {"max_pool2d", {pooling, "dilation = 1; ceil_mode = False; return_indices = False"}},
      {"avg_pool2d", {pooling, "ceil_mode = False; divisor_override = None"}},
  };
  return all;
}

std::int32_t supports(void* /*state*/, const char* op, opcert_domain* domain) {
  const auto offer = offers().find(op);
  if (offer == offers().end()) return 0;
  domain->dtypes = OPCERT_F32;
  domain->layouts = OPCERT_LAYOUTS_CONTIGUOUS;
  domain->limits = OPCERT_VALID_ONLY | OPCERT_NON_EMPTY | offer->second.limits;
  domain->attributes = offer->second.attributes;
  domain->ulps = offer->second.ulps;
  domain->absolute_error = offer->second.absolute_error;
  return 1;
}

opcert_status run(void* /*state*/, const opcert_call* call) {
  try {
    offers().at(call->op).kernel(*call);
    return OPCERT_OK;
  } catch (const dnnl::error& error) {
    call->set_message(call, error.what());
    return error.status == dnnl_unimplemented ? OPCERT_UNSUPPORTED : OPCERT_REFUSED;
  }
}

}  // namespace

const opcert_backend* opcert_backend_v1() {
  static const std::string version = std::to_string(dnnl::version()->major) + "." +
                                     std::to_string(dnnl::version()->minor) + "." +
                                     std::to_string(dnnl::version()->patch);
  static const opcert_backend backend = [] {
    opcert_backend table{};
    table.struct_size = sizeof table;
    table.interface_version = OPCERT_INTERFACE_VERSION;
    table.supports = supports;
    table.run = run;
    table.flags = OPCERT_PREALLOCATED;
    table.name = "oneDNN";
    table.version = version.c_str();
    return table;
  }();
  return &backend;
}
