// What came of running one case. Whether a failure matters is for policy to say.
#pragma once

#include <opcert/harness/judge/note.h>
#include <opcert/specs/array.h>
#include <opcert/specs/dims.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace opcert {

enum class Status : std::uint8_t {
  passed,
  failed,
  unsupported,  // outside the backend's domain, or it said so
  not_run,      // the machine cannot hold it
};

// Worst first.
enum class Severity : std::uint8_t { memory, value, refusal, pedantic };

// Worst first: of several faults in one case, the first is reported.
enum class Kind : std::uint8_t {
  crash,
  hang,
  stray_write,
  stray_read,
  input_modified,
  result_aliases_input,
  reference_mismatch,
  wrong_stream,
  unstable,
  wrong_shape,
  wrong_dtype,
  unwritten_output,
  wrong_value,
  refused_valid,
  inaccurate,
  wrong_zero_sign,
  accepted_invalid,
};

Severity severity(Kind kind);
std::string_view name(Kind kind);
std::string_view name(Severity severity);
Kind parse_kind(std::string_view text);  // these throw Error, with the nearest name
Severity parse_severity(std::string_view text);

// The wrong elements of one result.
struct Mismatch {
  int result = 0;
  Dims shape;
  Dims first;              // the position of the first wrong element
  std::int64_t count = 0;  // how many are wrong
  std::string got;         // at `first`: "2"
  std::string allowed;     // at `first`: "1", "0.5 to 0.50000006", "1 or 2"

  // A box around `first` for display, row-major: the whole result if it is small.
  Dims window_origin;
  Dims window_shape;
  Array window_got;
  Array window_expected;
  std::vector<std::uint8_t> window_wrong;
};

struct Outcome {
  Status status = Status::passed;
  Kind kind = Kind::wrong_value;  // if failed
  std::string message;            // "wrote 4 bytes past the end of out"; why it was not run
  int operand = -1;               // the operand that a memory fault concerns, if known
  std::optional<Mismatch> mismatch;
  std::vector<Note> notes;
  int earlier_call = -1;  // which of Case::before this is about, if not the case's own call
  bool judged = false;    // the call was valid, and elements of its results were judged
  // It failed by its typical errors alone, which a right kernel does now and then.
  bool is_statistical = false;

  bool passed() const { return status == Status::passed; }
  bool failed() const { return status == Status::failed; }
  static Outcome failure(Kind kind, std::string message) {
    return {.status = Status::failed, .kind = kind, .message = std::move(message)};
  }
};

}  // namespace opcert
