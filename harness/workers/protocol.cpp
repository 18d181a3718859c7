// The one place where the serialiser is instantiated.
#include <opcert/harness/workers/protocol.h>

#include <opcert/harness/process/wire.h>

namespace opcert::workers {
namespace {

template <class T>
std::optional<T> from_bytes(std::string_view bytes) {
  try {
    wire::Reader reader(bytes);
    T value;
    reader(value);
    if (!reader.at_end()) return std::nullopt;
    return value;
  } catch (const wire::Garbled&) {
    return std::nullopt;
  }
}

}  // namespace

std::string encode(const Request& request) { return wire::to_bytes(request); }
std::string encode(const Reply& reply) { return wire::to_bytes(reply); }
std::optional<Request> decode_request(std::string_view bytes) { return from_bytes<Request>(bytes); }
std::optional<Reply> decode_reply(std::string_view bytes) { return from_bytes<Reply>(bytes); }

std::size_t digest(Case test) {
  test.name.clear();
  return std::hash<std::string>{}(wire::to_bytes(test));
}

}  // namespace opcert::workers
