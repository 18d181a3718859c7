/* A plug-in with `round` for contiguous f32, which misbehaves as the variable ODDITY says. */
#include <opcert/backend.h>

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

static bool is(const char* oddity) {
  const char* chosen = getenv("ODDITY");
  return chosen != NULL && strcmp(chosen, oddity) == 0;
}

__attribute__((constructor)) static void on_load(void) {
  if (is("dies loading")) abort();
}

static bool is_contiguous(const opcert_tensor* tensor) {
  int64_t stride = 1;
  for (int dim = tensor->dl.ndim - 1; dim >= 0; --dim) {
    const bool matters = tensor->dl.shape[dim] > 1 && opcert_numel(tensor) > 0;
    if (matters && tensor->dl.strides[dim] != stride) return false;
    stride *= tensor->dl.shape[dim];
  }
  return true;
}

static int32_t supports(void* state, const char* op, opcert_domain* domain) {
  (void)state;
  domain->dtypes = OPCERT_F32;
  domain->forms = OPCERT_NEW;
  domain->layouts = is("bad domain") ? 9 : OPCERT_LAYOUTS_CONTIGUOUS;
  return strcmp(op, "round") == 0 && !is("no ops");
}

static void return_nonsense(const opcert_call* call, opcert_tensor result) {
  int64_t strides[OPCERT_MAX_RANK];
  for (int dim = 0; dim < OPCERT_MAX_RANK; ++dim) strides[dim] = INT64_MAX / 2;
  if (is("returns rank")) result.dl.ndim = 1000;
  if (is("returns strides")) result.dl.strides = strides;
  if (is("returns pointer")) result.dl.data = (void*)16;
  call->return_result(call, 0, &result);
}

static opcert_status run(void* state, const opcert_call* call) {
  (void)state;
  const opcert_tensor* x = call->inputs[0].tensor;
  const bool is_f32 = x->dl.dtype.code == kDLFloat && x->dl.dtype.bits == 32;
  if (!is_f32 || call->form != OPCERT_FORM_NEW) return OPCERT_REFUSED;
  if (opcert_find_attr(call, "decimals")->integer != 0) return OPCERT_UNSUPPORTED;
  if (!is_contiguous(x) && is("asserts")) abort();
  if (!is_contiguous(x) && !is("trusts")) return OPCERT_REFUSED;

  const opcert_tensor* y = call->request_result(call, 0, x->dl.dtype, x->dl.ndim, x->dl.shape);
  const float* from = opcert_data(x);
  for (int64_t i = 0; i < opcert_numel(x); ++i) ((float*)opcert_data(y))[i] = rintf(from[i]);
  if (is("returns rank") || is("returns strides") || is("returns pointer")) {
    return_nonsense(call, *y);
  }
  return OPCERT_OK;
}

static const char* start(void* state) {
  (void)state;
  return is("no device") ? "the card is unplugged" : NULL;
}

const opcert_backend* opcert_backend_v1(void) {
  static opcert_backend backend = {
      .struct_size = sizeof backend, .supports = supports, .run = run, .start = start};
  backend.interface_version = OPCERT_INTERFACE_VERSION + is("newer");
  return &backend;
}

/* As opcert::CustomOpList. */
struct OpList {
  const char* build;
  const void* ops;
  size_t count;
};

__attribute__((visibility("default"))) const struct OpList* opcert_custom_ops_v1(void) {
  static const struct OpList list = {"0.0.1", NULL, 1};
  return is("old custom ops") ? &list : NULL;
}
