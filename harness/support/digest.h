// A digest that tells an edit, and is no defence against forgery.
#pragma once

#include <cstdint>
#include <string_view>

namespace opcert {

// FNV-1a, which unlike std::hash is the same in every build.
inline std::uint64_t content_digest(std::string_view content) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : content) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash;
}

}  // namespace opcert
