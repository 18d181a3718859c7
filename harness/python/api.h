// What the Python package calls through ctypes. opcert/_native.py mirrors it, and both ship
// together, so it has no version. Returned text lasts until the next call that returns text.
#pragma once

#include <opcert/backend.h>

#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming): named as in backend.h
extern "C" {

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
};

#pragma GCC visibility push(default)

// The built-in ops' signatures, as JSON.
const char* opcert_py_ops();
// `unknown op "rond"; did you mean "round"?`; `known` has one name a line.
const char* opcert_py_unknown_name(const char* what, const char* given, const char* known);

// The life of a worker. Only the supervisor returns, with the exit status.
std::int32_t opcert_py_worker(std::int32_t (*fork_child)(), const opcert_py_backend* (*load)());

// These are for use during `run`.
// `view` holds: base address, bytes of storage, DType, offset, rank, the extents, the strides.
void opcert_py_return(const opcert_call* call, std::int32_t index, const std::int64_t* view);
void opcert_py_reject(const opcert_call* call, const char* kind, const char* message);
void opcert_py_message(const opcert_call* call, const char* message);
void opcert_py_no_room(const opcert_call* call, const char* message);
void opcert_py_note(const opcert_call* call, const char* note);
void opcert_py_pause(const opcert_call* call, std::int32_t paused);

// The 16 bits that fill new memory of a DType; filling host memory with them; and how many bytes
// there are no longer what they were filled with.
std::int32_t opcert_py_poison_word(std::int32_t dtype);
void opcert_py_fill(void* memory, std::int64_t bytes, std::int32_t word);
std::int64_t opcert_py_changed(const void* memory, std::int64_t bytes, std::int32_t word);

#pragma GCC visibility pop
}
// NOLINTEND(readability-identifier-naming)
