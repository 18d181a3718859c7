// A plug-in for the tests of certificates: the host kernels, with the quirks in the variable
// QUIRKS.
//
// Each of its words is OP, OP:domain:LIMIT or OP:EFFECT:WHEN, and the plug-in has only the ops that
// are named. It adds a byte to the file `calls` for each call, if there is one, and waits for ever
// once that is as long as STALL_AFTER says.
#include <opcert/kernels/builtin.h>

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <span>
#include <sstream>
#include <string>
#include <vector>

namespace {

struct Quirk {
  std::string op;
  std::string effect;
  std::string when;
};

struct State {
  const opcert_backend* host = opcert::host_builtin().backend;
  std::vector<Quirk> quirks;
  bool counts_calls = access("calls", W_OK) == 0;
  std::int64_t stall_after = 0;
};

std::vector<DLTensor> tensors_of(const opcert_call& call) {
  std::vector<DLTensor> tensors;
  for (const opcert_value& input : std::span(call.inputs, call.input_count)) {
    if (input.kind == OPCERT_VALUE_TENSOR) tensors.push_back(input.tensor->dl);
  }
  for (const opcert_tensor& out : std::span(call.outs, call.out_count)) tensors.push_back(out.dl);
  return tensors;
}

bool has_gaps(const DLTensor& x) {
  std::int64_t dense = 1;
  for (int dim = x.ndim - 1; dim >= 0; dense *= x.shape[dim--]) {
    if (x.shape[dim] > 1 && x.strides[dim] != dense) return true;
  }
  return false;
}

bool starts_with(int value_class, const DLTensor& x) {
  return x.dtype.code == kDLFloat && x.dtype.bits == 32 &&
         std::fpclassify(static_cast<const float*>(x.data)[x.byte_offset / sizeof(float)]) ==
             value_class;
}

bool holds(const std::string& when, const DLTensor& x, bool is_input) {
  const opcert_tensor whole{x};
  const std::int64_t count = opcert_numel(&whole);
  const auto is_negative = [](std::int64_t stride) { return stride < 0; };
  if (when == "empty") return count == 0;
  if (when == "rank5") return x.ndim > 4;
  if (when == "negative-rank5") return x.ndim > 4 && holds("negative", x, is_input);
  if (when == "f16") return x.dtype.code == kDLFloat && x.dtype.bits == 16;
  if (when == "negative") return std::ranges::any_of(std::span(x.strides, x.ndim), is_negative);
  if (count == 0) return false;
  if (when == "gaps") return has_gaps(x);
  if (when == "inner-stride")
    return x.ndim > 0 && x.shape[x.ndim - 1] > 1 && x.strides[x.ndim - 1] > 1;
  if (when == "unaligned") return reinterpret_cast<std::uintptr_t>(opcert_data(&whole)) % 16 != 0;
  if (when == "nan") return is_input && starts_with(FP_NAN, x);
  if (when == "subnormal") return is_input && starts_with(FP_SUBNORMAL, x);
  if (when == "rare") return x.ndim == 4 && x.shape[1] == 5 && x.shape[3] == 4 && count == 120;
  if (when == "long") return count > 100;
  return when == "always";
}

bool applies(const Quirk& quirk, const opcert_call& call) {
  if (quirk.op != call.op) return false;
  const std::vector<DLTensor> tensors = tensors_of(call);
  for (int i = 0; i < std::ssize(tensors); ++i) {
    if (holds(quirk.when, tensors[i], i < std::ssize(tensors) - call.out_count)) return true;
  }
  return false;
}

void narrow(const std::string& limit, opcert_domain& domain) {
  if (limit == "f32") domain.dtypes = OPCERT_F32;
  if (limit == "f16+f32") domain.dtypes = OPCERT_F16 | OPCERT_F32;
  if (limit == "contiguous") domain.layouts = OPCERT_LAYOUTS_CONTIGUOUS;
  if (limit == "unit-inner") domain.layouts = OPCERT_LAYOUTS_UNIT_INNER;
  if (limit == "new") domain.forms = OPCERT_NEW;
  if (limit == "rank2") domain.ranks = 1U << 2U;
  if (limit == "multiple") domain.inner_multiple = 8;
  if (limit == "short") domain.max_elements = 4096;
  if (limit == "base") domain.base_alignment = 16;
  if (limit == "rows16") domain.alignment = 16;
  if (limit == "integral") domain.attributes = "decimals = None | 0";
  if (limit.starts_with("ulp")) domain.ulps = std::stoll(limit.substr(3));
  if (limit == "plain") domain.limits = OPCERT_NON_EMPTY | OPCERT_FINITE | OPCERT_VALID_ONLY;
}

std::int32_t supports(void* opaque, const char* op, opcert_domain* domain) {
  const State& state = *static_cast<State*>(opaque);
  if (std::ranges::count(state.quirks, op, &Quirk::op) == 0) return 0;
  if (state.host->supports(state.host->state, op, domain) == 0) return 0;
  for (const Quirk& quirk : state.quirks) {
    if (quirk.op == op && quirk.effect == "domain") narrow(quirk.when, *domain);
  }
  return 1;
}

void count_call(const State& state) {
  struct stat file{};
  while (stat("calls", &file) == 0 && state.stall_after > 0 && file.st_size >= state.stall_after) {
    pause();
  }
  std::ofstream("calls", std::ios::app) << '.';
}

opcert_status run(void* opaque, const opcert_call* call) {
  const State& state = *static_cast<State*>(opaque);
  if (state.counts_calls) count_call(state);
  bool accepts = false;
  for (const Quirk& quirk : state.quirks) {
    if (quirk.effect == "domain" || !applies(quirk, *call)) continue;
    if (quirk.effect == "refuses") return OPCERT_REFUSED;
    if (quirk.effect == "lacks") return OPCERT_UNSUPPORTED;
    if (quirk.effect == "crashes") std::abort();
    if (quirk.effect == "skips" && call->form != OPCERT_FORM_NEW) return OPCERT_OK;
    accepts = accepts || quirk.effect == "accepts";
  }
  const opcert_status status = state.host->run(state.host->state, call);
  return accepts && status == OPCERT_REFUSED ? OPCERT_OK : status;
}

const char* start(void* opaque) {
  State& state = *static_cast<State*>(opaque);
  const char* quirks = std::getenv("QUIRKS");
  std::istringstream words(quirks != nullptr ? quirks : "");
  for (std::string word; words >> word;) {
    std::ranges::replace(word, ':', ' ');
    Quirk& quirk = state.quirks.emplace_back();
    std::istringstream(word) >> quirk.op >> quirk.effect >> quirk.when;
  }
  if (const char* calls = std::getenv("STALL_AFTER")) state.stall_after = std::stoll(calls);
  return state.host->start != nullptr ? state.host->start(state.host->state) : nullptr;
}

}  // namespace

const opcert_backend* opcert_backend_v1() {
  static State state;
  static const opcert_backend backend = {.struct_size = sizeof(opcert_backend),
                                         .interface_version = OPCERT_INTERFACE_VERSION,
                                         .state = &state,
                                         .supports = supports,
                                         .run = run,
                                         .name = "quirky",
                                         .start = start};
  return &backend;
}
