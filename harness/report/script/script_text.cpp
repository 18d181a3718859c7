#include <opcert/harness/report/script/script_text.h>

#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <set>

namespace opcert::python {

std::string text_literal(std::string_view text) {
  std::string literal = "\"";
  bool plain = true;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    plain = plain && byte < 0x80;
    const bool safe = byte >= ' ' && byte < 0x7F && c != '"' && c != '\\';
    literal += safe ? std::string(1, c) : strfmt("\\x{:02x}", byte);
  }
  return plain ? literal + '"' : strfmt("b{}\".decode(errors=\"surrogateescape\")", literal);
}

// In the first two lines, Python takes "coding: NAME" anywhere in a comment for the file's
// encoding.
std::string comment(std::string_view text) {
  std::string line = "# ";
  for (const char c : printable(text)) {
    if ((c == ':' || c == '=') && line.ends_with("coding")) line += ' ';
    line += c;
  }
  return line + '\n';
}

std::string loading(const std::string& source, std::string_view variable) {
  namespace fs = std::filesystem;
  if (!source.ends_with(".py") && source.find('/') == std::string::npos) {
    return strfmt("sys.path.insert(0, {})\n{} = vars(__import__({}, fromlist=\"_\"))\n",
                  text_literal(fs::current_path().string()), variable, text_literal(source));
  }
  const fs::path file = fs::absolute(source).lexically_normal();
  return strfmt("sys.path.insert(0, {})\n{} = runpy.run_path({}, run_name=\"{}\")\n",
                text_literal(file.parent_path().string()), variable, text_literal(file.string()),
                variable);
}

std::string pinning(const std::string& config, int times) {
  const std::size_t open = config.find('(');
  return strfmt(
      "import triton\n"
      "triton.runtime.Autotuner.prune_configs = lambda tuner, keywords, "
      "prune=triton.runtime.Autotuner.prune_configs: "
      "[c for c in tuner.configs if tuner.base_fn.__name__ == {} and "
      "str(c.all_kwargs()) == {}] * {} or prune(tuner, keywords)\n",
      text_literal(config.substr(0, open)),
      text_literal(config.substr(open + 1, config.size() - open - 2)), times);
}

std::string loading_answer(const std::string& backend, const std::vector<std::string>& problem,
                           std::string_view variable) {
  const auto path = [](const std::string& file) {
    return text_literal(std::filesystem::absolute(file).lexically_normal().string());
  };
  const std::size_t colon = backend.find(':');
  std::vector<std::string> words{text_literal(backend.substr(0, colon)),
                                 path(backend.substr(colon + 1))};
  for (const std::string& file : problem) words.push_back(path(file));
  return strfmt("from opcert._problems import script_ops\n{} = script_ops({})\n", variable,
                join(words, ", "));
}

std::vector<std::string> identifiers(std::vector<std::string> names) {
  // What a script itself uses, and the keywords that name tensors in some formats.
  std::set<std::string> taken{"before", "device", "got",    "inf", "kernels", "memory", "nan",
                              "result", "torch",  "lambda", "in",  "from",    "is",     "as"};
  for (std::string& name : names) {
    std::erase_if(name, [](char c) { return c == '[' || c == ']'; });
    std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    if (name == "input") name = "x";
    if (name.empty() || std::isdigit(name[0]) != 0) name.insert(0, "_");
    while (!taken.insert(name).second) name += '_';
  }
  return names;
}

}  // namespace opcert::python
