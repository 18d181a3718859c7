/* A plug-in with `round` for f32, which has the faults named in the variable FAULTS.
 * Its calls wait for as long as there is a file named `hold`. */
#include <opcert/backend.h>

#include <dlfcn.h>
#include <fenv.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <threads.h>
#include <unistd.h>

static const char awkward_text[] = "<script>alert(1)</script>]]>&amp; \x1b[2J\x01\xff";

static int calls;

static bool has_fault(const char* fault) {
  const char* faults = getenv("FAULTS");
  return faults != NULL && strstr(faults, fault) != NULL;
}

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
  domain->forms = OPCERT_OUT;
  domain->limits = OPCERT_ONE_DTYPE | OPCERT_VALID_ONLY | OPCERT_NO_ALIASING;
  domain->max_elements = 1024;
  return strcmp(op, "round") == 0 || has_fault("stuck");
}

static opcert_status run(void* state, const opcert_call* call) {
  (void)state;
  if (has_fault("stuck")) thrd_sleep(&(struct timespec){.tv_sec = 1000}, NULL);
  if (has_fault("loads") && dlopen("./part.so", RTLD_NOW) == NULL) return OPCERT_FAILED;
  if (has_fault("closes")) {
    for (int file = 3; file < 128; ++file) close(file);
  }
  if (has_fault("forks") && ++calls % 20 == 0) fork(); /* the child returns to opcert */
  if (has_fault("declines") && opcert_numel(&call->outs[0]) > 0) return OPCERT_UNSUPPORTED;
  if (has_fault("unsupported") || opcert_find_attr(call, "decimals")->integer != 0) {
    call->set_message(call, "not written yet");
    return OPCERT_UNSUPPORTED;
  }
  if (has_fault("awkward")) {
    fprintf(stderr, "printed %s\n", awkward_text);
    call->set_message(call, awkward_text);
    return OPCERT_REFUSED;
  }
  if (has_fault("crawling")) thrd_sleep(&(struct timespec){.tv_nsec = 500000000}, NULL);
  if (has_fault("slow")) thrd_sleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
  while (access("hold", F_OK) == 0) thrd_sleep(&(struct timespec){.tv_nsec = 1000000}, NULL);

  const opcert_tensor* out = &call->outs[0];
  const int64_t count = opcert_numel(out);
  if (has_fault("hang") && count == 0) thrd_sleep(&(struct timespec){.tv_sec = 1000}, NULL);
  const bool skips_last = has_fault("long") && count > 100;
  const bool has_step = count > 1 && element(out, 1) != element(out, 0) + 1;
  const bool negates = has_fault("negative") || (has_fault("strided") && has_step);
  const bool loses_zero_sign = has_fault("zero");
  for (int64_t i = 0; i < (skips_last ? count - 1 : count); ++i) {
    float value = nearbyintf(*element(call->inputs[0].tensor, i));
    if (negates && value != 0) value = -value;
    if (loses_zero_sign && value == 0) value = 0;
    *element(out, i) = value;
  }
  return OPCERT_OK;
}

const opcert_backend* opcert_backend_v1(void) {
  static opcert_backend backend = {.struct_size = sizeof(opcert_backend),
                                   .interface_version = OPCERT_INTERFACE_VERSION,
                                   .supports = supports,
                                   .run = run,
                                   .name = "faulty"};
  if (has_fault("upward")) fesetround(FE_UPWARD);
  if (has_fault("awkward")) backend.device = awkward_text;
  return &backend;
}
