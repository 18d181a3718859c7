#include <opcert/specs/signature/expression.h>

#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <utility>

namespace opcert {

enum class Expression::Operation : std::uint8_t {
  number,
  name,
  add,
  subtract,
  multiply,
  divide,
  divide_up,
  remainder,
  least,
  most,
  equal,
  unequal,
  below,
  at_most,
  above,
  at_least,
  both,
  either,
};

namespace {

// Bounds the depth of the parser's calls, and of the stack that a value is worked out on.
constexpr int most_nesting = 16;
constexpr int stack_size = 8 * (most_nesting + 1);

bool is_name_letter(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

std::string_view without_spaces(std::string_view text) {
  const auto is_space = [](char c) { return std::isspace(static_cast<unsigned char>(c)) != 0; };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

std::int64_t divided_down(std::int64_t a, std::int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

}  // namespace

class Expression::Parser {
 public:
  explicit Parser(Expression& into) : into_(into), rest_(into.text_) {}

  void run() {
    condition();
    if (!rest_.empty()) fail("an operator");
  }

 private:
  using enum Operation;
  using Operators = std::initializer_list<std::pair<std::string_view, Operation>>;

  [[noreturn]] void fail(std::string_view wanted) const {
    throw Error(strfmt("\"{}\" needs {} {}", into_.text_, wanted,
                       rest_.empty() ? "at its end" : strfmt("at \"{}\"", rest_)));
  }

  bool take(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    if (is_name_letter(token[0]) && rest_.size() > token.size() &&
        is_name_letter(rest_[token.size()])) {
      return false;
    }
    rest_ = without_spaces(rest_.substr(token.size()));
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) fail(strfmt("\"{}\"", token));
  }

  void emit(Operation operation, std::int64_t value = 0) {
    into_.steps_.push_back({operation, value});
  }

  // Whether one of the operators came, with a right side.
  bool joined(Operators operators, void (Parser::*side)()) {
    const auto* found =
        std::ranges::find_if(operators, [&](const auto& one) { return take(one.first); });
    if (found == operators.end()) return false;
    (this->*side)();
    emit(found->second);
    return true;
  }

  void chain(Operators operators, void (Parser::*side)()) {
    (this->*side)();
    for (bool more = true; more;) more = joined(operators, side);
  }

  void condition() {
    if (++nesting_ > most_nesting) fail("fewer brackets");
    chain({{"or", either}}, &Parser::conjunction);
    --nesting_;
  }
  void conjunction() { chain({{"and", both}}, &Parser::comparison); }

  void comparison() {
    const bool negated = take("not");
    sum();
    joined({{"==", equal},
            {"!=", unequal},
            {"<=", at_most},
            {">=", at_least},
            {"<", below},
            {">", above}},
           &Parser::sum);
    if (!negated) return;
    emit(number, 0);
    emit(equal);
  }

  void sum() { chain({{"+", add}, {"-", subtract}}, &Parser::product); }
  void product() {
    chain({{"*", multiply}, {"//", divide}, {"/", divide}, {"%", remainder}}, &Parser::term);
  }

  void term() {
    if (!take("-")) return atom();
    emit(number, 0);
    atom();
    emit(subtract);
  }

  void atom() {
    if (take("(")) {
      condition();
      return expect(")");
    }
    if (const std::size_t end = rest_.find('`', 1); rest_.starts_with('`') && end != rest_.npos) {
      emit_name(std::string(rest_.substr(1, end - 1)));
      rest_ = without_spaces(rest_.substr(end + 1));
      return;
    }
    const std::string word(rest_.begin(), std::ranges::find_if_not(rest_, is_name_letter));
    if (word.empty()) fail("a name or a number");
    if (std::isdigit(static_cast<unsigned char>(word[0])) != 0) {
      std::int64_t value = 0;
      const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
      if (error != std::errc() || end != word.data() + word.size()) fail("a whole number");
      take(word);
      return emit(number, value);
    }
    take(word);
    if (take("(")) return call(word);
    emit_name(word);
  }

  void emit_name(const std::string& word) {
    std::vector<std::string>& names = into_.names_;
    const auto index = std::ranges::find(names, word) - names.begin();
    if (index == std::ssize(names)) names.push_back(word);
    emit(name, index);
  }

  void call(const std::string& function) {
    condition();
    if (function == "min" || function == "max") {
      expect(",");
      condition();
      emit(function == "min" ? least : most);
    } else if (function == "ceil") {
      if (into_.steps_.back().operation != divide) fail("a quotient in ceil(), which ends");
      into_.steps_.back().operation = divide_up;
    } else if (function != "floor") {
      throw Error(unknown_name("function", function, {"ceil", "floor", "min", "max"}));
    }
    expect(")");
  }

  Expression& into_;
  std::string_view rest_;
  int nesting_ = 0;
};

Expression::Expression(std::string_view text) : text_(without_spaces(text)) { Parser(*this).run(); }

bool Expression::mentions(std::string_view name) const {
  return std::ranges::find(names_, name) != names_.end();
}

std::optional<std::int64_t> Expression::value(const Extents& extents) const {
  std::array<std::int64_t, stack_size> stack;  // NOLINT(*-member-init): only what is set is read
  int size = 0;
  for (const auto [operation, number] : steps_) {
    if (operation == Operation::number) {
      stack[size++] = number;
      continue;
    }
    if (operation == Operation::name) {
      const auto found = extents.find(names_[number]);
      if (found == extents.end()) return std::nullopt;
      stack[size++] = found->second;
      continue;
    }
    const std::int64_t b = stack[--size];
    std::int64_t& a = stack[size - 1];
    if (operation >= Operation::divide && operation <= Operation::remainder && b <= 0) {
      return std::nullopt;
    }
    bool overflows = false;
    switch (operation) {
      case Operation::add: overflows = __builtin_add_overflow(a, b, &a); break;
      case Operation::subtract: overflows = __builtin_sub_overflow(a, b, &a); break;
      case Operation::multiply: overflows = __builtin_mul_overflow(a, b, &a); break;
      case Operation::divide: a = divided_down(a, b); break;
      case Operation::divide_up: a = divided_down(a, b) + (a % b != 0 ? 1 : 0); break;
      case Operation::remainder: a = a % b < 0 ? a % b + b : a % b; break;
      case Operation::least: a = std::min(a, b); break;
      case Operation::most: a = std::max(a, b); break;
      case Operation::equal: a = a == b ? 1 : 0; break;
      case Operation::unequal: a = a != b ? 1 : 0; break;
      case Operation::below: a = a < b ? 1 : 0; break;
      case Operation::at_most: a = a <= b ? 1 : 0; break;
      case Operation::above: a = a > b ? 1 : 0; break;
      case Operation::at_least: a = a >= b ? 1 : 0; break;
      case Operation::both: a = a != 0 && b != 0 ? 1 : 0; break;
      default: a = a != 0 || b != 0 ? 1 : 0;
    }
    if (overflows) return std::nullopt;
  }
  return size == 0 ? std::nullopt : std::optional(stack[0]);
}

std::optional<std::int64_t> Expression::solve(const std::string& name, std::int64_t least,
                                              std::int64_t wanted, Extents extents) const {
  std::int64_t& extent = extents[name];
  const auto at = [&](std::int64_t tried) {
    extent = tried;
    return value(extents);
  };
  if (!at(least)) ++least;  // it may be a divisor
  const std::optional<std::int64_t> start = at(least);
  if (!start) return std::nullopt;
  if (*start == wanted) return least;
  const auto reaches = [&](std::int64_t tried) {
    const std::optional<std::int64_t> got = at(tried);
    return got && (*start < wanted ? *got >= wanted : *got <= wanted);
  };
  std::int64_t step = 1;
  for (; !reaches(least + step); step *= 2) {
    if (step > std::int64_t{1} << 40) return std::nullopt;
  }
  std::int64_t short_of = least + step / 2;
  std::int64_t enough = least + step;
  while (enough - short_of > 1) {
    const std::int64_t middle = short_of + (enough - short_of) / 2;
    (reaches(middle) ? enough : short_of) = middle;
  }
  return enough;
}

Shape::Shape(std::string_view text) {
  if (without_spaces(text).empty()) return;
  int depth = 0;
  for (std::size_t begin = 0, end = 0; end <= text.size(); ++end) {
    if (end < text.size() && (text[end] != ',' || depth > 0)) {
      depth += (text[end] == '(' ? 1 : 0) - (text[end] == ')' ? 1 : 0);
      continue;
    }
    std::string_view word = without_spaces(text.substr(begin, end - begin));
    const bool is_first = std::exchange(begin, end + 1) == 0;
    if (word.empty() && end == text.size()) break;  // a comma after the last, as in Python
    const bool broadcasts = word.ends_with('?');
    word = without_spaces(word.substr(0, word.size() - (broadcasts ? 1 : 0)));
    if (word == "...") {
      if (!is_first) throw Error(strfmt("\"...\" in shape \"{}\" must come first", text));
      batched = true;
      batch_broadcasts = broadcasts;
      continue;
    }
    try {
      extents.push_back({word, broadcasts});
    } catch (const Error& error) {
      throw Error(strfmt("in shape \"{}\": {}", text, error.what()));
    }
  }
  if (extents.size() > max_rank) throw Error(strfmt("shape \"{}\" has more than 8 dims", text));
}

bool Shape::may_broadcast() const {
  return batch_broadcasts || std::ranges::any_of(extents, &Extent::broadcasts);
}

}  // namespace opcert
