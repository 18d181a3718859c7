#include <opcert/specs/error.h>

#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <cctype>

namespace opcert {
namespace {

// Insertions, deletions, replacements and swaps of neighbours, ignoring case.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [&](std::size_t i, std::size_t j) {
    return std::tolower(static_cast<unsigned char>(a[i - 1])) ==
           std::tolower(static_cast<unsigned char>(b[j - 1]));
  };
  std::vector<std::vector<std::size_t>> cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min(
          {cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::string unknown_name(std::string_view what, std::string_view given,
                         const std::vector<std::string>& known) {
  constexpr std::size_t longest_shown = 80;
  constexpr std::size_t most_listed = 20;
  given = given.substr(0, longest_shown);
  std::string message = strfmt("unknown {} \"{}\"", what, given);

  const std::string* nearest = nullptr;
  const std::size_t limit = 1 + given.size() / 3;
  std::size_t best = limit + 1;
  for (const std::string& candidate : known) {
    std::size_t distance = edit_distance(given, candidate);
    // "fftshift" for "fft_fftshift", "torch.round" for "round".
    const bool part = candidate.find(given) != std::string::npos || given.ends_with(candidate);
    if (part && std::min(given.size(), candidate.size()) >= 3) distance = std::min(distance, limit);
    if (distance < best) {
      best = distance;
      nearest = &candidate;
    }
  }
  if (nearest != nullptr) return strfmt("{}; did you mean \"{}\"?", message, *nearest);
  if (known.empty() || known.size() > most_listed) return message;
  return strfmt("{}; expected one of: {}", message, join(known, ", "));
}

}  // namespace opcert
