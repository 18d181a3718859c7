#include <opcert/harness/measure/jobs.h>

#include <opcert/harness/process/wire.h>
#include <opcert/specs/error.h>

namespace opcert::measure {
namespace {

template <class T>
T from_bytes(std::string_view bytes) {
  try {
    wire::Reader reader(bytes);
    T value;
    reader(value);
    if (!reader.at_end()) throw wire::Garbled();
    return value;
  } catch (const wire::Garbled&) {
    throw Error("a message between opcert and its worker was garbled");
  }
}

}  // namespace

std::string encode(const Job& job) { return wire::to_bytes(job); }
std::string encode(const Result& result) { return wire::to_bytes(result); }
Job decode_job(std::string_view bytes) { return from_bytes<Job>(bytes); }
Result decode_result(std::string_view bytes) { return from_bytes<Result>(bytes); }

}  // namespace opcert::measure
