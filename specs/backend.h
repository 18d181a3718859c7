/* The C interface between opcert and a backend: the kernels under test.
 *
 * A plug-in is a shared library that exports `opcert_backend_v1`. The built-in backends stand
 * behind the same table.
 *
 * A struct that starts with `struct_size` may gain members at its end. Set it to sizeof(the
 * struct) and zero what you do not use: opcert takes members past that size as zero, so a plug-in
 * built against an older header still loads. All other structs are frozen. */
#ifndef OPCERT_BACKEND_H
#define OPCERT_BACKEND_H

/* NOLINTBEGIN: this header is C, which the C++ checks do not apply to. */
#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes only if the interface has to break. */
#define OPCERT_INTERFACE_VERSION 1

#define OPCERT_MAX_RANK 8

/* DLPack's type code for bool, which its headers lack before version 0.8. */
#define OPCERT_DL_BOOL 6

/* The codes of DLPack 1.1. A packed dtype has 4 bits and 2 lanes, the first in the low bits; its
 * shape and strides count bytes. Packed integers have the code kDLInt. */
#define OPCERT_DL_E4M3FN 10
#define OPCERT_DL_E4M3FNUZ 11
#define OPCERT_DL_E5M2 12
#define OPCERT_DL_E5M2FNUZ 13
#define OPCERT_DL_E8M0 14
#define OPCERT_DL_E2M1 17

/* A view of a storage. `dl.data` is the storage's base, which may be only element-aligned, and
 * element [0, ..., 0] lies `dl.byte_offset` after it. `dl.strides` is never null; strides count
 * elements, and may be zero or negative. With OPCERT_MEMORY_OWN, `dl.data` is the handle that
 * `allocate` returned. */
typedef struct opcert_tensor {
  DLTensor dl;
  uint64_t storage_bytes;
} opcert_tensor;

typedef enum opcert_value_kind {
  OPCERT_VALUE_NONE = 0, /* Python's None: an absent optional tensor or attribute */
  OPCERT_VALUE_TENSOR = 1,
  OPCERT_VALUE_BOOL = 2, /* in `integer` */
  OPCERT_VALUE_INTEGER = 3,
  OPCERT_VALUE_REAL = 4,
  OPCERT_VALUE_COMPLEX = 5,
  OPCERT_VALUE_TEXT = 6, /* a dtype attribute too, by its short name: "f32" */
  OPCERT_VALUE_INTEGERS = 7
} opcert_value_kind;

/* An input or an attribute. Bools and integers are also given in `real`, and a single integer also
 * as a list of one, so that a backend can read the member that it wants. */
typedef struct opcert_value {
  int32_t kind; /* opcert_value_kind */
  int32_t count;
  const int64_t* integers;
  int64_t integer;
  double real;
  double imaginary;
  const char* text;
  const opcert_tensor* tensor;
} opcert_value;

typedef struct opcert_attr {
  const char* name; /* PyTorch's keyword */
  opcert_value value;
  int32_t given; /* 0 if the caller left it out, and `value` is its default */
} opcert_attr;

typedef enum opcert_form {
  OPCERT_FORM_NEW = 0,    /* the backend makes its results */
  OPCERT_FORM_OUT = 1,    /* it writes `outs`, which may have any layout */
  OPCERT_FORM_INPLACE = 2 /* it overwrites its first input, which is also given as outs[0] */
} opcert_form;

typedef enum opcert_status {
  OPCERT_OK = 0,
  OPCERT_REFUSED = 1,     /* the arguments are invalid: the right answer to an invalid call */
  OPCERT_UNSUPPORTED = 2, /* valid, but not implemented: counted apart, never as a pass */
  OPCERT_FAILED = 3,      /* the backend broke, as with a launch error: always a finding */
  OPCERT_BAD_RESULT = 4,  /* what the kernel gave back is no tensor on this device */
  OPCERT_SETUP_ERROR = 5, /* no call of this op can work: ends the run with exit status 2 */
  OPCERT_BAD_DTYPE = 6    /* what the kernel gave back has a dtype that DLPack cannot describe */
} opcert_status;

/* One call. It and all that it points to, except tensor memory, last until `run` returns. */
typedef struct opcert_call opcert_call;
struct opcert_call {
  uint32_t struct_size;
  int32_t form; /* opcert_form */
  const char* op;
  const opcert_value* inputs; /* tensor arguments in PyTorch's order, a list flattened */
  const opcert_tensor* outs;
  const opcert_attr* attrs; /* every attribute of the op, defaults filled in */
  int32_t input_count;
  int32_t out_count;
  int32_t attr_count;

  /* Where to queue the work: a cudaStream_t, an opcert_host_stream* or null. No need to wait. */
  void* stream;

  /* For a backend that can choose among configurations: the same on every replay of the case. */
  uint64_t seed;

  /* In a `new` call, gives memory for result `index`: row-major, aligned, filled with poison. Null
   * if the request cannot be met; return any status then, since the request is the finding. */
  const opcert_tensor* (*request_result)(const opcert_call* call, int32_t index, DLDataType dtype,
                                         int32_t rank, const int64_t* shape);

  /* In a `new` call, hands over a result of any layout in memory that the backend owns. opcert
   * waits for the stream and copies it before this returns. */
  void (*return_result)(const opcert_call* call, int32_t index, const opcert_tensor* result);

  /* Poisoned, 256-byte aligned device memory that lasts until the work is done, or null. */
  void* (*scratch)(const opcert_call* call, uint64_t bytes);

  /* Says why the status is not OPCERT_OK. The text is copied. */
  void (*set_message)(const opcert_call* call, const char* message);

  /* Names a code path that this call took. The report counts the cases of each. */
  void (*note_path)(const opcert_call* call, const char* path);

  /* Stops (1) and restarts (0) the timeout's clock, around work such as compiling a kernel. */
  void (*pause_clock)(const opcert_call* call, int32_t paused);

  void* context; /* opcert's own */
};

/* The stream of a backend with OPCERT_HOST_STREAMS: inputs are ready only after `wait`. */
typedef struct opcert_host_stream {
  void (*wait)(struct opcert_host_stream* stream);
  void* context;
} opcert_host_stream;

typedef enum opcert_layouts {
  OPCERT_LAYOUTS_ANY = 0,
  OPCERT_LAYOUTS_NON_NEGATIVE = 1, /* no negative strides */
  OPCERT_LAYOUTS_UNIT_INNER = 2,   /* also: the last dim has stride 1, and none has stride 0 */
  OPCERT_LAYOUTS_CONTIGUOUS = 3
} opcert_layouts;

/* Bits of opcert_domain.dtypes. */
enum {
  OPCERT_BOOL = 1 << 0,
  OPCERT_U8 = 1 << 1,
  OPCERT_I8 = 1 << 2,
  OPCERT_I16 = 1 << 3,
  OPCERT_I32 = 1 << 4,
  OPCERT_I64 = 1 << 5,
  OPCERT_F16 = 1 << 6,
  OPCERT_BF16 = 1 << 7,
  OPCERT_F32 = 1 << 8,
  OPCERT_F64 = 1 << 9,
  OPCERT_C64 = 1 << 10,
  OPCERT_C128 = 1 << 11,

  /* A backend gets these only by naming them. A mask that also has a bit without a name, as ~0 or
   * 0xffff has, names none of them. */
  OPCERT_U16 = 1 << 16,
  OPCERT_U32 = 1 << 17,
  OPCERT_U64 = 1 << 18,
  OPCERT_E4M3FN = 1 << 19,
  OPCERT_E5M2 = 1 << 20,
  OPCERT_E4M3FNUZ = 1 << 21,
  OPCERT_E5M2FNUZ = 1 << 22,
  OPCERT_E8M0 = 1 << 23,
  OPCERT_E2M1X2 = 1 << 24,
  OPCERT_I4X2 = 1 << 25
};

/* Bits of opcert_domain.forms. */
enum { OPCERT_NEW = 1 << 0, OPCERT_OUT = 1 << 1, OPCERT_INPLACE = 1 << 2 };

/* Bits of opcert_domain.limits. */
enum {
  OPCERT_NON_EMPTY = 1 << 0,       /* no tensor without elements */
  OPCERT_ONE_DTYPE = 1 << 1,       /* no promotion, and no `out` of another dtype */
  OPCERT_VALID_ONLY = 1 << 2,      /* arguments are not validated: send no invalid call */
  OPCERT_NO_ALIASING = 1 << 3,     /* no two operands overlap */
  OPCERT_FINITE = 1 << 4,          /* no NaN or infinity in inputs */
  OPCERT_NO_NUMBERS = 1 << 5,      /* no plain number in place of a tensor */
  OPCERT_NO_BROADCASTING = 1 << 6, /* no input that must be broadcast to another shape */
  OPCERT_NO_SUBNORMALS = 1 << 7    /* they are sent, and may be flushed to zero */
};

/* Sets `ulps`, `absolute_error` and OPCERT_NO_SUBNORMALS to what a standard has for the op. */
typedef enum opcert_preset {
  OPCERT_PRESET_NONE = 0,
  OPCERT_PRESET_OPENCL_FULL = 1,
  OPCERT_PRESET_OPENCL_RELAXED = 2
} opcert_preset;

/* The calls that a backend takes for one op. Zero means no limit, in every member; in `dtypes`,
 * it means those from OPCERT_BOOL to OPCERT_C128. */
typedef struct opcert_domain {
  uint32_t struct_size;
  uint32_t dtypes;
  uint32_t forms;
  uint32_t ranks; /* bit r: the first input may have rank r */
  uint32_t limits;
  int32_t layouts;        /* opcert_layouts */
  int64_t alignment;      /* bytes, of the first element and of every outer stride */
  int64_t inner_multiple; /* the last extent is a multiple of this */
  int64_t max_inner;      /* the largest last extent */
  int64_t max_elements;   /* of any tensor */
  int64_t max_inputs;     /* of a tensor list */

  int64_t base_alignment; /* bytes, of the first element alone */
  /* "decimals = 0; alpha = 0..1; approximate = none | tanh". The text must outlast `supports`. */
  const char* attributes;

  /* An accuracy of the backend's own: a result within either of these passes too. */
  int64_t ulps; /* of f32; for an f64 result, of f64 */
  double absolute_error;
  int32_t preset; /* opcert_preset */
} opcert_domain;

typedef enum opcert_memory_kind {
  OPCERT_MEMORY_HOST = 0,
  OPCERT_MEMORY_CUDA = 1,
  OPCERT_MEMORY_OWN = 2
} opcert_memory_kind;

/* Memory that only the backend can reach. opcert moves whole storages; transfers are blocking. */
typedef struct opcert_memory {
  uint32_t struct_size;
  void* (*allocate)(void* state, uint64_t bytes); /* a handle, or null if there is no room */
  void (*free)(void* state, void* handle);
  opcert_status (*write)(void* state, void* handle, const void* source, uint64_t bytes);
  opcert_status (*read)(void* state, void* handle, void* target, uint64_t bytes);
  opcert_status (*synchronize)(void* state);
} opcert_memory;

/* Bits of opcert_backend.flags. */
enum {
  OPCERT_PREALLOCATED = 1 << 0, /* a `new` call arrives with row-major results in `outs` */
  OPCERT_HOST_STREAMS = 1 << 1  /* host kernels call the stream's `wait` before they read */
};

typedef struct opcert_backend {
  uint32_t struct_size;
  uint32_t interface_version; /* OPCERT_INTERFACE_VERSION */
  void* state;                /* passed to every function */

  /* Whether the backend has `op`. It may narrow `domain`, which arrives without limits. */
  int32_t (*supports)(void* state, const char* op, opcert_domain* domain);
  opcert_status (*run)(void* state, const opcert_call* call);

  /* All that follows is optional. */
  int32_t memory_kind; /* opcert_memory_kind */
  uint32_t flags;
  const opcert_memory* memory; /* with OPCERT_MEMORY_OWN */
  const char* name;
  const char* version;
  const char* device;

  /* Called once, before all else. Returns null, or the reason why the backend cannot run here. */
  const char* (*start)(void* state);
} opcert_backend;

/* What a plug-in exports. The table must outlive the library's use. */
__attribute__((visibility("default"))) const opcert_backend* opcert_backend_v1(void);

/* The address of element [0, ..., 0], in host or CUDA memory. */
static inline void* opcert_data(const opcert_tensor* tensor) {
  return (char*)tensor->dl.data + tensor->dl.byte_offset;
}

static inline int64_t opcert_numel(const opcert_tensor* tensor) {
  int64_t count = 1;
  for (int32_t dim = 0; dim < tensor->dl.ndim; ++dim) count *= tensor->dl.shape[dim];
  return count;
}

/* The attribute of that name, or null if the op has none. */
static inline const opcert_value* opcert_find_attr(const opcert_call* call, const char* name) {
  for (int32_t i = 0; i < call->attr_count; ++i) {
    if (strcmp(call->attrs[i].name, name) == 0) return &call->attrs[i].value;
  }
  return NULL;
}

#ifdef __cplusplus
}
#endif
/* NOLINTEND */

#endif /* OPCERT_BACKEND_H */
