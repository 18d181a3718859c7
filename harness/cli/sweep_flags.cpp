#include <opcert/harness/cli/sweep_flags.h>

#include <opcert/specs/strfmt.h>

#include <charconv>
#include <cstdlib>
#include <sstream>

namespace opcert {
namespace {

// As in C, so that "inf" and "0x1p-126" are numbers.
std::optional<double> to_real(const std::string& text) {
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  return text.empty() || *end != '\0' ? std::nullopt : std::optional(value);
}

std::pair<double, double> parse_range(const std::string& text) {
  const std::size_t colon = text.find(':');
  const auto low = to_real(text.substr(0, colon));
  const auto high = to_real(colon == std::string::npos ? "" : text.substr(colon + 1));
  if (low && high && *low <= *high) return {*low, *high};
  throw Error(
      strfmt("expected LOW:HIGH, two numbers in order, such as -1:1 or 0:inf; got \"{}\"", text));
}

Attr parse_attr(const std::string& text) {
  if (text == "None") return {};
  if (text == "True" || text == "False") return text == "True";
  std::int64_t whole = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), whole);
  if (error == std::errc{} && *end == '\0') return whole;
  if (const auto real = to_real(text)) return *real;
  return text;
}

Attrs parse_attrs(const std::string& text) {
  Attrs attrs;
  std::istringstream list(text + ',');
  for (std::string entry; std::getline(list, entry, ',');) {
    const std::size_t equals = entry.find('=');
    if (equals == 0 || equals == std::string::npos || equals + 1 == entry.size()) {
      throw Error(strfmt("expected NAME=VALUE, got \"{}\"", entry));
    }
    attrs.set(entry.substr(0, equals), parse_attr(entry.substr(equals + 1)));
  }
  return attrs;
}

}  // namespace

sweep::Options sweep_options(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  sweep::Options options{.ops_are_named = arguments.has("ops")};
  for (const auto& [flag, value] : arguments.flags) {
    try {
      if (flag == "range") options.range = parse_range(value);
      if (flag == "attrs") options.attrs = parse_attrs(value);
      if (flag == "call") options.call = parse_call_form(value);
    } catch (const Error& error) {
      throw Error(strfmt("--{}: {}", flag, error.what()));
    }
  }
  // A project's usual dtypes may have others among them.
  const DTypeSet dtypes = invocation.settings.run.dtypes;
  const DTypeSet others = dtypes - sweep::swept_dtypes;
  if (others == dtypes || (arguments.has("dtypes") && !others.empty())) {
    throw Error(strfmt("--dtypes: sweep takes f16, bf16 and f32, not {}", name(others.list()[0])));
  }
  return options;
}

}  // namespace opcert
