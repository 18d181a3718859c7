// What the Python package calls through ctypes. opcert/_native.py mirrors it, and both ship
// together, so it has no version. Returned text lasts until the next call that returns text.
#pragma once

#include <opcert/backend.h>

#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming): named as in backend.h
extern "C" {

struct opcert_py_gradients;
struct opcert_py_op;

// As workers::Rehearsal.
struct opcert_py_rehearsal {
  void (*watch_misses)(void* flag);  // a byte
  void (*begin)(std::int32_t op, std::int64_t ticket, std::int32_t keeps_place);
  std::int32_t (*end)();
  // Returns how many tickets there are, or -1 if it cannot go on.
  std::int64_t (*await_variants)(std::int32_t processes, double seconds,
                                 const std::int64_t** tickets);
};

struct opcert_py_backend {
  const char* name;
  const char* version;
  const char* device;
  std::int32_t memory_kind;
  const opcert_memory* memory;
  std::int32_t (*supports)(const char* op, opcert_domain* domain);
  // `json` is the call as messages.h writes it. Returns an opcert_status.
  std::int32_t (*run)(const opcert_call* call, const char* json);
  const char* error;  // if not null, why the backend does not load
  const char* file;   // the one that holds the kernels, or null
  // The files of the modules that were loaded since the last call, one on each line.
  const char* (*new_files)();
  const opcert_py_op* ops;  // its own, which the catalogue lacks
  std::int32_t op_count;
  std::int32_t has_only_own_ops;         // so they may have the names of the catalogue's
  const opcert_py_gradients* gradients;  // null unless the run checks them
  const opcert_py_rehearsal* rehearsal;  // null unless it can compile ahead
};

// Dense and row-major, in host memory.
struct opcert_py_array {
  std::int32_t dtype;  // DType
  std::int32_t rank;
  std::int64_t shape[OPCERT_MAX_RANK];  // NOLINT(modernize-avoid-c-arrays)
  const void* data;
  const std::int64_t*
      strides;           // of an input that Python gives with its data: the layout it is to get
  std::int32_t updates;  // of a result: the input that it overwrites, or -1
};

enum opcert_py_param_kind : std::int32_t {
  OPCERT_PY_VALUES,
  OPCERT_PY_MASK,
  OPCERT_PY_INDICES,  // any tensor of integers
  OPCERT_PY_FLAG,
  OPCERT_PY_INTEGER,
  OPCERT_PY_NUMBER,
};

// With a plan, the signature says all but `is_shown`.
struct opcert_py_param {
  const char* name;
  opcert_py_param_kind kind;
  std::int32_t is_shown;  // `infer` needs this tensor's values
  double low;             // the range of everyday values
  double high;
};

// One for each parameter; the tensors come first.
struct opcert_py_call {
  opcert_py_array* tensors;
  double* numbers;
};

// A whole result's Expected. Python sets the pointers that it has, and they last until its next
// call.
struct opcert_py_expected {
  std::int64_t count;
  const void* value;
  const void* low;
  const void* high;
  const void* alternative;
  const std::uint8_t* leeway;
  const double* exact;
  const double* typical;
  double samples;
};

// An element of a result of indices that its interval admits, but the rest of its row does not.
struct opcert_py_repeat {
  std::int32_t result;
  std::int64_t index;
};

// What an op's plan, and its calls on random data, are drawn from. Work is that of judging.
struct opcert_py_plan {
  const char* signature;  // the JSON of _fused/signature.py
  opcert_domain domain;
  std::int64_t most_elements;  // of an operand
  double most_work;            // of all cases of the plan together
  double call_work;            // a guess at that of any call
  double element_work;         // and at what each element of its inputs adds
  std::int32_t random_shapes;  // for each dim
  std::uint64_t seed;
  // Points `array` to values for that input, of its dtype and shape: ordinary ones for a skew of 0,
  // ones of few bits for 1, with the extremes last for 2, far up for 3, far down for 4, with absent
  // ends of rows for 5, and others from 6. From -1 down, the first or the last are hidden. Below 0
  // if it has no such skew.
  std::int32_t (*draw)(opcert_py_array* array, std::int32_t input, std::int64_t seed,
                       std::int32_t skew);
};

// An op that is defined by a reference in Python and one example of its inputs. Each function
// returns 0 where it has no answer.
struct opcert_py_fused {
  const opcert_py_param* params;
  std::int32_t param_count;
  std::int32_t most_results;
  std::uint32_t dtypes;
  const opcert_py_plan* plan;  // null if its only cases are its samples
  // See FusedOp::sample; -1 for a call that cannot be made. With a plan, it gives only the example.
  std::int32_t (*sample)(opcert_py_call* call, std::int32_t is_random, std::int32_t index,
                         std::int32_t attempt);
  // Gives the results' dtypes and shapes, and returns their number. It gives the work too, also of
  // a call that it refuses as too large.
  std::int32_t (*infer)(const opcert_py_call* call, opcert_py_array* results, double* work);
  std::int32_t (*expect)(const opcert_py_call* call, std::int32_t fast, std::int32_t is_random,
                         std::int32_t result, opcert_py_expected* expected);
  // Sees the results that were not wrong, to count what was judged.
  std::int32_t (*observe)(const opcert_py_call* call, std::int32_t fast, std::int32_t is_random,
                          const opcert_py_array* results, opcert_py_repeat* repeat);
};

struct opcert_py_op {
  const char* name;
  const opcert_py_fused* fused;
  std::int32_t has_plan;       // else its only cases are its calls on random data
  const char* (*shortfall)();  // see ListedOp
};

// The reference of each op NAME.grad. A `call` is the JSON of describe_call.
struct opcert_py_gradients {
  std::int32_t (*is_differentiable)(const char* call);
  // `data` has the dense values of each input that is a tensor. Returns 0 if there are no limits.
  std::int32_t (*expect)(const char* call, const void* const* data, std::int32_t fast,
                         std::int32_t result, opcert_py_expected* expected);
  const char* (*why_unjudged)(const char* call);  // after `expect`; empty if it was judged
};

struct opcert_py_request {
  const char* op;
  const char* profile;
  const char* fail_on;
  std::int32_t fast;
  std::uint64_t seed;
  double seconds;     // 0 for no limit
  const char* known;  // the path of a known-failures file, or null
  // If set, the cases run in a worker. This starts it and gives its id. `descriptors` are pairs: a
  // number in the worker, and the descriptor of this process that it gets.
  std::int32_t (*start_worker)(const std::int32_t* descriptors, std::int32_t pairs);
  std::int32_t (*is_interrupted)();  // asked now and then while a worker runs
};

#pragma GCC visibility push(default)

// The built-in ops' signatures, as JSON.
const char* opcert_py_ops();
// `unknown op "rond"; did you mean "round"?`; `known` has one name a line.
const char* opcert_py_unknown_name(const char* what, const char* given, const char* known);

// Of a signature. These give JSON: {"error"}; or else the names of its {"dims"}, and a small call
// with {"extents", "batch", "following", "inputs"}. `domain` may be null.
const char* opcert_py_dims(const char* signature);
const char* opcert_py_draw(const char* signature, std::int32_t dtype, const opcert_domain* domain,
                           std::uint64_t seed, std::int32_t has_other_extents);

// Why a case file's text would not replay, or gives other results than `results`; else "".
const char* opcert_py_refute(const char* json, const opcert_py_array* results, std::int32_t count);

// Runs one op's cases until one fails. `backend` is null with `start_worker`. Gives JSON:
// {"error"}, {"kind", "diagnosis", "text", "case", "file"}, or {"passed", "unsupported", "known",
// "ran"}.
const char* opcert_py_check(const opcert_py_backend* backend, const opcert_py_request* request);

// The life of a worker. Only the supervisor returns, with the exit status.
std::int32_t opcert_py_worker(std::int32_t (*fork_child)(), const opcert_py_backend* (*load)());

// These are for use during `run`.
// `view` holds: base address, bytes of storage, DType, offset, rank, the extents, the strides.
void opcert_py_return(const opcert_call* call, std::int32_t index, const std::int64_t* view);
void opcert_py_reject(const opcert_call* call, const char* kind, const char* message);
void opcert_py_message(const opcert_call* call, const char* message);
void opcert_py_no_room(const opcert_call* call, const char* message);
void opcert_py_note(const opcert_call* call, std::int32_t kind, const char* text);  // a NoteKind
void opcert_py_pause(const opcert_call* call, std::int32_t paused);
// The DType that a result must have, or -1.
std::int32_t opcert_py_result_dtype(const opcert_call* call, std::int32_t index);

// The 16 bits that fill a call's new memory of a DType; filling host memory with them; and how many
// bytes there are no longer what they were filled with.
std::int32_t opcert_py_poison_word(const opcert_call* call, std::int32_t dtype);
void opcert_py_poison(void* memory, std::int64_t bytes, std::int32_t word);
std::int64_t opcert_py_changed(const void* memory, std::int64_t bytes, std::int32_t word);

// A PyDataMem_Handler for NumPy. From `begin` on it poisons new memory with `word`; `end` gives the
// bytes that were written past the end of that memory since.
const void* opcert_py_numpy_allocator();
void opcert_py_numpy_begin(std::int32_t word);
std::int64_t opcert_py_numpy_end();

#pragma GCC visibility pop
}
// NOLINTEND(readability-identifier-naming)
