/* Stands in for libcuda.so.1, with a GPU for each letter of MOCK_GPUS. The letter is its model.
 * It acts as if the plug-in that links it had started on visible GPU number MOCK_CURRENT. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { most_gpus = 16 };

static const char* variable(const char* name, const char* fallback) {
  const char* value = getenv(name);
  return value != NULL ? value : fallback;
}

/* Fills in the model of each visible GPU, and returns their number. */
static int visible(char* models) {
  const char* all = variable("MOCK_GPUS", "");
  const char* list = variable("CUDA_VISIBLE_DEVICES", "0,1,2,3,4,5,6,7");
  int count = 0;
  while (count < most_gpus) {
    char* end = NULL;
    const long index = strtol(list, &end, 10);
    if (end == list || index < 0 || index >= (long)strlen(all)) break;
    models[count++] = all[index];
    list = *end == ',' ? end + 1 : end;
  }
  return count;
}

/* NOLINTBEGIN(readability-identifier-naming): the driver's names */
int cuDeviceGetCount(int* count) {
  char models[most_gpus];
  *count = visible(models);
  return 0;
}

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return 0;
}

int cuDeviceGetName(char* name, int size, int device) {
  char models[most_gpus];
  if (device < 0 || device >= visible(models) || size < 2) return 1;
  name[0] = models[device];
  name[1] = '\0';
  return 0;
}

int cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  *flags = 0;
  *active = device == strtol(variable("MOCK_CURRENT", "0"), NULL, 10);
  return 0;
}
/* NOLINTEND(readability-identifier-naming) */

/* A line for each process that loads it: the worker's number, and the GPUs that it sees. */
__attribute__((constructor)) static void log_load(void) {
  FILE* log = fopen("gpus.log", "a");
  if (log == NULL) return;
  fprintf(log, "%s %s\n", variable("OPCERT_WORKER", "parent"),
          variable("CUDA_VISIBLE_DEVICES", "all"));
  fclose(log);
}
