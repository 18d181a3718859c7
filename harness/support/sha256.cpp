#include <opcert/harness/support/sha256.h>

#include <opcert/specs/strfmt.h>

// The newer EVP interface would link megabytes of providers into the program for this one hash.
#define OPENSSL_API_COMPAT 0x10100000L
#include <openssl/sha.h>

#include <array>
#include <fstream>
#include <vector>

namespace opcert {

std::string sha256_of_file(const std::filesystem::path& file) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(file, ignored)) return "";
  std::ifstream stream(file, std::ios::binary);
  SHA256_CTX context;
  SHA256_Init(&context);
  std::vector<char> block(std::size_t{1} << 18);
  while (stream) {
    stream.read(block.data(), std::ssize(block));
    SHA256_Update(&context, block.data(), static_cast<std::size_t>(stream.gcount()));
  }
  if (!stream.eof()) return "";
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256_Final(digest.data(), &context);
  std::string text;
  for (const unsigned byte : digest) text += strfmt("{:02x}", byte);
  return text;
}

}  // namespace opcert
