#include <opcert/harness/host_compiler/rewrite.h>

#include <opcert/harness/host_compiler/tokens.h>

#include <algorithm>

namespace opcert {
namespace {

bool is_one_of(std::string_view token, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, token) != words.end();
}

class Rewriter : Tokens {
 public:
  using Tokens::Tokens;

  std::string run() {
    for (Index i = 0; i < size(); ++i) {
      const std::string_view token = at(i);
      if (token == "<" && spells(i, "<<<") && at(i - 1) != "operator") rewrite_launch(i);
      if (token == "__global__" || token == "__device__") rewrite_function(i);
      if (token == "__shared__") rewrite_shared(i);
      if (token == "__launch_bounds__") remove(i, closing(i + 1) + 1);
      // Not a macro, since the C++ library has the same word in its attributes.
      if (token == "__noinline__" && !is_one_of(at(i - 1), {"(", ",", "::"})) {
        replace(i, "__attribute__((noinline))");
      }
      if (i < device_code_end_) rewrite_device_code(i);
    }
    for (const auto& [body, bound] : kernels_) {
      replace(body,
              "{ ::opcert::host::enter_kernel(" + bound + (uses_heap_ ? ", true);" : ", false);"));
    }
    return edited();
  }

 private:
  bool is_name(Index i) const {
    return is_word(i) &&
           !is_one_of(at(i), {"else", "do", "return", "if", "for", "while", "switch", "constexpr"});
  }

  // The first token of the expression that names the kernel, given its last.
  Index kernel_start(Index last) const {
    if (at(last) == ">" || at(last) == "]" || at(last) == ")") {
      const Index open = opening(last);
      if (open == nowhere) return nowhere;
      const bool stands_alone = at(last) == ")" && !is_name(open - 1) && at(open - 1) != ">";
      return stands_alone ? open : kernel_start(open - 1);
    }
    if (!is_name(last)) return nowhere;
    const Index link = at(last - 1) == "template" ? last - 2 : last - 1;
    if (at(link) == "." || at(link) == "->") return kernel_start(link - 1);
    if (at(link) != "::") return last;
    return is_name(link - 1) || at(link - 1) == ">" ? kernel_start(link - 1) : link;
  }

  Index closing_triple(Index i) const {
    for (; i < size() && at(i) != ";"; ++i) {
      if (at(i) == "(") i = closing(i);
      if (spells(i, ">>>") && at(i + 3) == "(") return i;
    }
    return nowhere;
  }

  // k<<<shape>>>(arguments) becomes launch_syntax(address of k, call of k, shape)(arguments).
  void rewrite_launch(Index open) {
    const Index start = kernel_start(open - 1);
    const Index close = closing_triple(open + 3);
    if (start == nowhere || close == nowhere) return;
    const std::string kernel = text(start, open);
    remove(start, open + 3);
    remove(close, close + 3);
    replace(open,
            " ::opcert::host::launch_syntax([&](auto opcert_tag) -> "
            "decltype(::opcert::host::kernel_address(opcert_tag," +
                kernel + ")) { return" + kernel + "; }, [&](auto&... opcert_arguments) {" + kernel +
                "(opcert_arguments...); }, ");
    replace(close, ")");
  }

  Index statement_start(Index i) const {
    while (i > 0 && !is_one_of(at(i - 1), {";", "{", "}", ":"})) --i;
    return i;
  }

  // A kernel's body starts with enter_kernel. The bound may be on an earlier declaration.
  void rewrite_function(Index keyword) {
    replace(keyword, "");
    if (at(keyword + 1) == "__shared__") return;
    Index body = keyword;
    while (body < size() && !is_one_of(at(body), {"{", ";", ")", "}"})) {
      body = is_one_of(at(body), {"(", "["}) ? closing(body) + 1 : body + 1;
    }
    if (at(keyword) == "__global__") note_kernel(statement_start(keyword), body);
    if (at(body) != "{") return;
    // A constructor's body comes after the braces of its initialisers.
    Index end = closing(body);
    while (is_one_of(at(end + 1), {",", "{"}) && keyword >= device_code_end_) {
      while (end < size() && !is_one_of(at(end), {"{", ";"})) ++end;
      if (at(end) != "{") break;
      end = closing(end);
    }
    device_code_end_ = std::max(device_code_end_, end);
  }

  void note_kernel(Index start, Index body) {
    std::string bound = "0";
    Index name = nowhere;
    for (Index i = start; i < body; ++i) {
      if (at(i) != "(") continue;
      if (at(i - 1) == "__launch_bounds__") {
        bound = "::opcert::host::launch_bound" + text(i, closing(i) + 1);
      } else if (at(i - 1) != "__attribute__") {
        name = i - 1;
      }
      i = closing(i);
    }
    // A template's bound may use names that its definition does not have.
    if (at(body) != "{") {
      if (at(start) != "template") declared_bounds_[at(name)] = bound;
      return;
    }
    const auto declared = declared_bounds_.extract(at(name));
    kernels_.emplace_back(body, bound == "0" && declared ? declared.mapped() : bound);
  }

  // The names that the declaration in [begin, end) declares.
  std::vector<Index> declared_names(Index begin, Index end) const {
    std::vector<Index> names;
    Index last = nowhere;
    int angles = 0;
    for (Index i = begin; i <= end; ++i) {
      if (is_one_of(at(i), {"(", "[", "{"})) i = closing(i);
      angles += at(i) == "<" ? 1 : at(i) == ">" ? -1 : 0;
      if (angles == 0 && is_word(i) && at(i + 1) != "(") last = i;
      if (angles == 0 && (at(i) == "," || i == end) && last != nowhere) names.push_back(last);
    }
    return names;
  }

  // `__shared__ T a[n];` becomes `struct S { T a[n]; };`, which gives its type and takes no memory,
  // and a reference `a` to memory that the runtime watches.
  void rewrite_shared(Index keyword) {
    const Index start = statement_start(keyword);
    Index end = keyword;
    while (end < size() && at(end) != ";") end = at(end) == "{" ? closing(end) : end + 1;
    const std::vector<Index> names = declared_names(keyword + 1, end);
    if (names.empty()) return;
    bool is_extern = false;
    for (Index i = start; i < names.front(); ++i) {
      is_extern = is_extern || at(i) == "extern";
      if (at(i) == "{") i = closing(i);
      if (is_one_of(at(i), {"extern", "static", "__shared__"})) replace(i, "");
    }
    const std::string holder = "opcert_shared_" + std::string(at(names.front()));
    const bool in_function = keyword < device_code_end_;
    insert_before(start, "struct " + holder + " { ");
    insert_after(end, " };");
    for (const Index index : names) {
      const std::string name(at(index));
      const std::string type = "<decltype(" + holder + "::" + name + ")>";
      insert_after(end,
                   " [[maybe_unused]] static thread_local auto& " + name + " = ::opcert::host::");
      if (is_extern) {
        if (spells(index + 1, "[") && at(index + 2) == "]") insert_after(index + 1, "1");
        insert_after(end, "extern_shared" + type + "();");
      } else if (in_function) {
        insert_after(end, "static_shared" + type + "(\"" + name + "\", true); " +
                              "::opcert::host::declare_shared(__builtin_addressof(" + name + "));");
      } else {
        insert_after(end, "static_shared" + type + "(\"" + name + "\", false);");
      }
    }
  }

  void rewrite_device_code(Index i) {
    const std::string_view token = at(i);
    if (is_one_of(token, {"asm", "__asm", "__asm__"})) rewrite_assembly(i);
    // Clang would take it that no other thread writes there during a barrier.
    if (is_one_of(token, {"__restrict__", "__restrict"})) replace(i, "");
    if (token == "malloc" || (token == "new" && at(i + 1) != "(")) uses_heap_ = true;
    if (is_one_of(token, {"memcpy", "memset"}) && at(i + 1) == "(") {
      Index first = at(i - 1) == "::" ? i - 1 : i;
      if (first < i && spells(first - 1, "std::")) --first;
      if (is_one_of(at(first - 1), {".", "->", "::", "*"}) || is_name(first - 1)) return;
      remove(first, i);
      replace(i, " ::opcert::host::checked_" + std::string(token));
    }
  }

  // Only a kernel that reaches it fails. The operands stay, so that none is unused.
  void rewrite_assembly(Index keyword) {
    Index open = keyword + 1;
    while (is_word(open)) ++open;
    if (at(open) != "(") return;
    const Index close = closing(open);
    const bool is_empty = at(open + 1) == "\"\"" && !spells(open + 2, "\"");
    remove(keyword, open);
    for (Index i = open + 1; i < close; ++i) {
      if (at(i) == "(") {
        insert_before(i, "(void)");
        i = closing(i);
        insert_after(i, ",");
      } else {
        replace(i, "");
      }
    }
    insert_before(close, "(void)0");
    insert_after(open, is_empty ? "" : "::opcert::host::kernel_needs(\"inline PTX\"), ");
  }

  Index device_code_end_ = 0;
  bool uses_heap_ = false;
  std::map<std::string_view, std::string> declared_bounds_;
  std::vector<std::pair<Index, std::string>> kernels_;  // the brace of each, and its launch bound
};

}  // namespace

std::string rewrite_cuda_syntax(std::string_view source) { return Rewriter(source).run(); }

// Line markers say where an included file begins and ends: # 1 "file" 1, and # 9 "includer" 2.
std::string toolkit_header(std::string_view source) {
  std::vector<std::string_view> open_files;
  for (std::size_t at = 0; (at = source.find("\n# ", at + 1)) != std::string_view::npos;) {
    const std::string_view marker = source.substr(at + 1, source.find('\n', at + 1) - at - 1);
    const std::size_t begin = marker.find('"') + 1;
    const std::size_t end = marker.rfind('"');
    if (begin == 0) continue;
    if (marker.substr(end).starts_with("\" 2") && !open_files.empty()) open_files.pop_back();
    if (!marker.substr(end).starts_with("\" 1")) continue;
    const std::string_view file = open_files.emplace_back(marker.substr(begin, end - begin));
    // Nearly all of the Toolkit's headers lead to one of these.
    for (const std::string_view sign :
         {"/crt/host_defines.h", "/cuda/__cccl_config", "/thrust/detail/config.h"}) {
      if (!file.ends_with(sign)) continue;
      const std::string_view root = file.substr(0, file.size() - sign.size() + 1);
      return std::string(
          *std::ranges::find_if(open_files, [&](auto open) { return open.starts_with(root); }));
    }
  }
  return "";
}

}  // namespace opcert
