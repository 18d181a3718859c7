/* A plug-in with `exp` for f32 and bf16. The variable FLAW names a flaw, which shows at the f32
 * input with the bits in FLAW_AT. The result for UNWRITTEN_AT is left out as well. SETUP names a
 * domain or a kind of memory. */
#include <opcert/backend.h>

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <threads.h>

static bool is(const char* variable, const char* value) {
  const char* text = getenv(variable);
  return text != NULL && strcmp(text, value) == 0;
}

static int64_t number(const char* variable) {
  const char* text = getenv(variable);
  return text != NULL ? strtoll(text, NULL, 0) : -1;
}

static char* element(const opcert_tensor* tensor, int64_t index) {
  char* address = opcert_data(tensor);
  for (int dim = tensor->dl.ndim - 1; dim >= 0; --dim) {
    address +=
        index % tensor->dl.shape[dim] * tensor->dl.strides[dim] * (tensor->dl.dtype.bits / 8);
    index /= tensor->dl.shape[dim];
  }
  return address;
}

/* Correctly rounded to f32, but for double rounding. */
static uint32_t exp_bits(uint32_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  value = (float)exp(value);
  memcpy(&bits, &value, sizeof bits);
  return isnan(value) ? 0x7FC00000 : bits;
}

static int32_t supports(void* state, const char* op, opcert_domain* domain) {
  (void)state;
  domain->dtypes = OPCERT_F32 | OPCERT_BF16;
  domain->forms = OPCERT_NEW | OPCERT_OUT;
  domain->limits = OPCERT_ONE_DTYPE | OPCERT_VALID_ONLY | OPCERT_NO_ALIASING;
  if (is("SETUP", "narrow")) {
    domain->limits |= OPCERT_FINITE;
    domain->ranks = 1U << 2U;
    domain->inner_multiple = 12;
    domain->max_inner = 100;
    domain->max_elements = 1000;
  }
  return strcmp(op, "exp") == 0;
}

static bool is_in_narrow_domain(const opcert_tensor* x) {
  return x->dl.ndim == 2 && x->dl.shape[1] % 12 == 0 && x->dl.shape[1] <= 100 &&
         opcert_numel(x) <= 1000;
}

/* Whether the result is still to be stored. */
static bool go_wrong(const opcert_tensor* out, uint32_t* result) {
  if (is("FLAW", "crash")) abort();
  if (is("FLAW", "hang")) thrd_sleep(&(struct timespec){.tv_sec = 1000}, NULL);
  if (is("FLAW", "overrun")) memset(element(out, opcert_numel(out) - 1) + 4, 0, 4);
  if (is("FLAW", "off") || (is("FLAW", "off in long calls") && opcert_numel(out) > 64)) {
    *result += number("FLAW_STEPS");
  }
  return !is("FLAW", "skip");
}

/* In the middle of the result, or outside it. */
static void go_wrong_once_warm(const opcert_tensor* x, const opcert_tensor* out, int64_t call) {
  const int64_t count = opcert_numel(out);
  if (call <= 5) return;
  if (is("FLAW", "warm middle")) memset(element(out, count / 2), 0, 4);
  if (is("FLAW", "warm input")) memset(element(x, 0), 0, 4);
  if (is("FLAW", "warm overrun") || (is("FLAW", "one warm overrun") && call == 6)) {
    memset(element(out, count - 1) + 4, 0, 4);
  }
}

static opcert_status run(void* state, const opcert_call* call) {
  int64_t* calls = state;
  const opcert_tensor* x = call->inputs[0].tensor;
  const opcert_tensor* out =
      call->form == OPCERT_FORM_OUT
          ? call->outs
          : call->request_result(call, 0, x->dl.dtype, x->dl.ndim, x->dl.shape);
  if (out == NULL || call->scratch(call, 1 << 16) == NULL) return OPCERT_FAILED;
  if (is("SETUP", "narrow") && !is_in_narrow_domain(x)) return OPCERT_FAILED;
  if (is("FLAW", "no out") && call->form == OPCERT_FORM_OUT) return OPCERT_UNSUPPORTED;
  ++*calls;
  if (is("FLAW", "idle once warm") && *calls > 5) return OPCERT_OK;
  if (is("FLAW", "slow")) thrd_sleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
  call->note_path(call, "loop");

  const int64_t at = number("FLAW_AT");
  const int64_t unwritten_at = number("UNWRITTEN_AT");
  const bool is_f32 = x->dl.dtype.bits == 32;
  for (int64_t i = 0, count = opcert_numel(x); i < count; ++i) {
    uint32_t bits = 0;
    memcpy((char*)&bits + (is_f32 ? 0 : 2), element(x, i), is_f32 ? 4 : 2);
    uint32_t result = exp_bits(bits);
    if (!is_f32) result = (result + 0x7FFF + (result >> 16U & 1U)) >> 16U;
    if (bits == unwritten_at) continue;
    if (bits != at || go_wrong(out, &result)) memcpy(element(out, i), &result, is_f32 ? 4 : 2);
  }
  go_wrong_once_warm(x, out, *calls);
  return OPCERT_OK;
}

static void* allocate(void* state, uint64_t bytes) {
  (void)state;
  return malloc(bytes);
}

static void release(void* state, void* handle) {
  (void)state;
  free(handle);
}

static opcert_status put(void* state, void* handle, const void* source, uint64_t bytes) {
  (void)state;
  memcpy(handle, source, bytes);
  return OPCERT_OK;
}

static opcert_status get(void* state, void* handle, void* target, uint64_t bytes) {
  (void)state;
  memcpy(target, handle, bytes);
  return OPCERT_OK;
}

const opcert_backend* opcert_backend_v1(void) {
  static int64_t calls;
  static const opcert_memory memory = {sizeof memory, allocate, release, put, get, NULL};
  static opcert_backend backend = {.struct_size = sizeof(opcert_backend),
                                   .interface_version = OPCERT_INTERFACE_VERSION,
                                   .state = &calls,
                                   .supports = supports,
                                   .run = run,
                                   .memory = &memory,
                                   .name = "flawed <&>"};
  if (is("SETUP", "own memory")) backend.memory_kind = OPCERT_MEMORY_OWN;
  return &backend;
}
