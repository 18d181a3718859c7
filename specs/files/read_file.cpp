#include <opcert/specs/files/read_file.h>

#include <opcert/specs/error.h>
#include <opcert/specs/strfmt.h>

#include <cerrno>
#include <fstream>
#include <system_error>

namespace opcert {

std::string read_file(const std::filesystem::path& path, std::int64_t most_bytes) {
  constexpr std::int64_t block = 1 << 16;
  std::ifstream file(path, std::ios::binary);
  std::string text;
  while (file) {
    const std::size_t size = text.size();
    text.resize(size + block);
    file.read(&text[size], block);
    text.resize(size + file.gcount());
    if (std::ssize(text) <= most_bytes) continue;
    throw Error(
        strfmt("{}: the file is larger than the limit of {} MiB", path.string(), most_bytes >> 20));
  }
  if (file.eof()) return text;
  throw Error(
      strfmt("{}: cannot be read: {}", path.string(), std::generic_category().message(errno)));
}

}  // namespace opcert
