#include <opcert/specs/random.h>

#include <Random123/philox.h>

namespace opcert {

std::array<std::uint64_t, 2> random_bits(std::uint64_t seed, std::uint64_t counter) {
  const auto bits = r123::Philox2x64()({{counter, 0}}, {{seed}});
  return {bits[0], bits[1]};
}

std::uint64_t derive_seed(std::uint64_t seed, std::uint64_t part) {
  return r123::Philox2x64()({{part, 1}}, {{seed}})[0];
}

std::uint64_t derive_seed(std::uint64_t seed, std::string_view part) {
  for (const char letter : part) seed = derive_seed(seed, static_cast<unsigned char>(letter));
  return seed;
}

}  // namespace opcert
