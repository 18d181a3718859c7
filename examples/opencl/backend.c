/* A backend with device memory of its own: `round` and `copy` for f32, on the first OpenCL device.
 * opcert never sees an address in that memory, only cl_mem handles. */
#include <opcert/backend.h>

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <stdio.h>

static const char* const source =
    "long address(long offset, long8 shape, long8 strides, long index) {\n"
    "  for (int dim = 7; dim >= 0; --dim) {\n"
    "    offset += index % ((long*)&shape)[dim] * ((long*)&strides)[dim];\n"
    "    index /= ((long*)&shape)[dim];\n"
    "  }\n"
    "  return offset;\n"
    "}\n"
    "kernel void map(int rounds, long count, long8 shape,\n"
    "                global const uint* x, long x_offset, long8 x_strides,\n"
    "                global uint* y, long y_offset, long8 y_strides) {\n"
    "  const long i = get_global_id(0);\n"
    "  if (i >= count) return;\n"
    "  const uint bits = x[address(x_offset, shape, x_strides, i)];\n"
    "  y[address(y_offset, shape, y_strides, i)] = rounds ? as_uint(rint(as_float(bits))) : bits;\n"
    "}\n";

typedef struct Device {
  cl_context context;
  cl_command_queue queue;
  cl_kernel map;
  char name[256];
  char driver[256];
  char message[4096];
} Device;

static opcert_status status_of(cl_int error) {
  return error == CL_SUCCESS ? OPCERT_OK : OPCERT_FAILED;
}

static void* allocate(void* state, uint64_t bytes) {
  return clCreateBuffer(((Device*)state)->context, CL_MEM_READ_WRITE, bytes, NULL, NULL);
}

static void release(void* state, void* buffer) {
  (void)state;
  clReleaseMemObject(buffer);
}

static opcert_status upload(void* state, void* buffer, const void* from, uint64_t bytes) {
  cl_command_queue queue = ((Device*)state)->queue;
  return status_of(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, bytes, from, 0, NULL, NULL));
}

static opcert_status download(void* state, void* buffer, void* to, uint64_t bytes) {
  cl_command_queue queue = ((Device*)state)->queue;
  return status_of(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, bytes, to, 0, NULL, NULL));
}

static opcert_status synchronize(void* state) {
  return status_of(clFinish(((Device*)state)->queue));
}

static const opcert_memory memory = {.struct_size = sizeof(opcert_memory),
                                     .allocate = allocate,
                                     .free = release,
                                     .write = upload,
                                     .read = download,
                                     .synchronize = synchronize};

static const char* start(void* state) {
  Device* device = state;
  cl_platform_id platform = NULL;
  cl_device_id id = NULL;
  if (clGetPlatformIDs(1, &platform, NULL) != CL_SUCCESS ||
      clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &id, NULL) != CL_SUCCESS) {
    return "there is no OpenCL device";
  }
  clGetDeviceInfo(id, CL_DEVICE_NAME, sizeof device->name, device->name, NULL);
  clGetDeviceInfo(id, CL_DRIVER_VERSION, sizeof device->driver, device->driver, NULL);
  device->context = clCreateContext(NULL, 1, &id, NULL, NULL, NULL);
  device->queue = clCreateCommandQueue(device->context, id, 0, NULL);
  if (device->queue == NULL) return "the OpenCL device cannot be opened";

  const char* text = source;
  cl_program program = clCreateProgramWithSource(device->context, 1, &text, NULL, NULL);
  if (clBuildProgram(program, 1, &id, "", NULL, NULL) != CL_SUCCESS) {
    clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, sizeof device->message,
                          device->message, NULL);
    return device->message;
  }
  device->map = clCreateKernel(program, "map", NULL);
  return device->map == NULL ? "the program has no kernel `map`" : NULL;
}

static int32_t supports(void* state, const char* op, opcert_domain* domain) {
  (void)state;
  domain->dtypes = OPCERT_F32;
  domain->limits = OPCERT_ONE_DTYPE | OPCERT_VALID_ONLY;
  if (strcmp(op, "round") != 0) return strcmp(op, "copy") == 0;
  domain->attributes = "decimals = None | 0";
  return 1;
}

/* Sets three arguments: the buffer, the offset, and strides that broadcast to 8 dims. */
static cl_int set_tensor(cl_kernel kernel, cl_uint first, const opcert_tensor* tensor) {
  const DLTensor* dl = &tensor->dl;
  const cl_long offset = (cl_long)(dl->byte_offset / sizeof(float));
  cl_long8 strides = {{0}};
  for (int dim = 0; dim < dl->ndim; ++dim) {
    if (dl->shape[dim] != 1) strides.s[8 - dl->ndim + dim] = dl->strides[dim];
  }
  return clSetKernelArg(kernel, first, sizeof(cl_mem), &dl->data) |
         clSetKernelArg(kernel, first + 1, sizeof offset, &offset) |
         clSetKernelArg(kernel, first + 2, sizeof strides, &strides);
}

static opcert_status run(void* state, const opcert_call* call) {
  Device* device = state;
  const cl_int rounds = strcmp(call->op, "round") == 0;
  const opcert_tensor* y = &call->outs[0];
  const cl_long count = opcert_numel(y);
  if (count == 0) return OPCERT_OK;
  cl_long8 shape = {{1, 1, 1, 1, 1, 1, 1, 1}};
  for (int dim = 0; dim < y->dl.ndim; ++dim) shape.s[8 - y->dl.ndim + dim] = y->dl.shape[dim];

  /* One size of work-group, since a driver may compile the kernel anew for each. */
  const size_t group = 64;
  const size_t items = ((size_t)count + group - 1) / group * group;
  cl_int error = clSetKernelArg(device->map, 0, sizeof rounds, &rounds) |
                 clSetKernelArg(device->map, 1, sizeof count, &count) |
                 clSetKernelArg(device->map, 2, sizeof shape, &shape) |
                 set_tensor(device->map, 3, call->inputs[0].tensor) | set_tensor(device->map, 6, y);
  if (error == CL_SUCCESS) {
    error =
        clEnqueueNDRangeKernel(device->queue, device->map, 1, NULL, &items, &group, 0, NULL, NULL);
  }
  if (error != CL_SUCCESS) {
    snprintf(device->message, sizeof device->message, "OpenCL error %d", error);
    call->set_message(call, device->message);
  }
  return status_of(error);
}

const opcert_backend* opcert_backend_v1(void) {
  static Device device;
  static const opcert_backend backend = {.struct_size = sizeof(opcert_backend),
                                         .interface_version = OPCERT_INTERFACE_VERSION,
                                         .state = &device,
                                         .supports = supports,
                                         .run = run,
                                         .memory_kind = OPCERT_MEMORY_OWN,
                                         .flags = OPCERT_PREALLOCATED,
                                         .memory = &memory,
                                         .name = "opencl",
                                         .version = device.driver,
                                         .device = device.name,
                                         .start = start};
  return &backend;
}
