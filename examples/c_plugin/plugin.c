/* A whole backend: `round` for f32 in host memory, on any layout. */
#include <opcert/backend.h>

#include <math.h>

/* Element `index` in row-major order. */
static float* element(const opcert_tensor* tensor, int64_t index) {
  float* address = opcert_data(tensor);
  for (int dim = tensor->dl.ndim - 1; dim >= 0; --dim) {
    address += index % tensor->dl.shape[dim] * tensor->dl.strides[dim];
    index /= tensor->dl.shape[dim];
  }
  return address;
}

static int32_t supports(void* state, const char* op, opcert_domain* domain) {
  (void)state;
  domain->dtypes = OPCERT_F32;
  domain->limits = OPCERT_VALID_ONLY;
  domain->attributes = "decimals = None | 0";
  return strcmp(op, "round") == 0;
}

static opcert_status run(void* state, const opcert_call* call) {
  (void)state;
  const opcert_tensor* x = call->inputs[0].tensor;
  const opcert_tensor* y = call->form == OPCERT_FORM_NEW
                               ? call->request_result(call, 0, x->dl.dtype, x->dl.ndim, x->dl.shape)
                               : &call->outs[0];
  if (y == NULL) return OPCERT_FAILED;
  for (int64_t i = 0; i < opcert_numel(x); ++i) *element(y, i) = rintf(*element(x, i));
  return OPCERT_OK;
}

const opcert_backend* opcert_backend_v1(void) {
  static const opcert_backend backend = {.struct_size = sizeof(opcert_backend),
                                         .interface_version = OPCERT_INTERFACE_VERSION,
                                         .supports = supports,
                                         .run = run,
                                         .name = "mine",
                                         .version = "1.0"};
  return &backend;
}
