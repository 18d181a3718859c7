#include <opcert/harness/report/script/script_values.h>

#include <opcert/specs/strfmt.h>
#include <opcert/specs/values.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <map>

namespace opcert::python {
namespace {

constexpr std::int64_t most_elements = 1 << 20;
constexpr std::int64_t most_listed = 256;
constexpr std::size_t most_exceptions = 32;
constexpr std::int64_t longest_period = 1024;

std::string real_literal(double value, DType dtype) {
  if (std::isnan(value)) return "nan";
  const std::string text = to_string(value, dtype);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string list(const std::vector<std::string>& items) { return "[" + join(items, ", ") + "]"; }

// The integer type that holds the bits of an element.
DType bits_dtype(DType dtype) {
  return size_of(dtype) == 1 ? u8 : size_of(dtype) == 2 ? i16 : size_of(dtype) == 4 ? i32 : i64;
}

Array bits_of(const Array& values) {
  Array bits(bits_dtype(values.dtype()), values.size());
  std::copy_n(values.data(), values.size_bytes(), bits.data());
  return bits;
}

// Whether literals would lose a true byte other than 1, or the sign or payload of a NaN.
bool needs_bits(const Array& values) {
  const DType dtype = values.dtype();
  if (dtype == boolean) {
    return std::ranges::any_of(values.as<std::uint8_t>(), [](int byte) { return byte > 1; });
  }
  if (!is_floating(dtype)) return false;
  const Array plain = Array::of(dtype, {std::numeric_limits<double>::quiet_NaN()});
  for (std::int64_t i = 0; i < values.size(); ++i) {
    if (!std::isnan(to_double(values.get(i)))) continue;
    if (!std::equal(plain.data(), plain.data() + size_of(dtype), values.at(i))) return true;
  }
  return false;
}

// One storage, as the text of each element that an input holds.
struct Image {
  DType dtype = f32;
  std::int64_t size = 0;
  bool as_bits = false;
  std::map<std::int64_t, std::string> elements;

  std::string filler() const { return dtype == boolean && !as_bits ? "True" : "99"; }
  std::string options() const {
    return strfmt("dtype=torch.{}, device=device",
                  info(as_bits ? bits_dtype(dtype) : dtype).torch_name);
  }
};

void add_values(Image& image, const Layout& layout, const Array& values) {
  const Array written = image.as_bits ? bits_of(values) : values;
  std::int64_t index = 0;
  for_each_run(layout, 0, layout.numel(), [&](auto address, auto stride, auto length) {
    for (std::int64_t i = 0; i < length; ++i, ++index) {
      image.elements[address + i * stride] = literal(written.get(index), written.dtype());
    }
  });
}

// The shortest list that, repeated, gives all elements; whole if there is none.
std::vector<std::string> pattern_of(const Image& image) {
  const auto repeats_after = [&](std::int64_t period) {
    std::vector<std::string> pattern(period);
    for (const auto& [address, text] : image.elements) {
      std::string& slot = pattern[address % period];
      if (!slot.empty() && slot != text) return std::vector<std::string>();
      slot = text;
    }
    std::ranges::replace(pattern, std::string(), image.filler());
    return pattern;
  };
  const bool dense = std::ssize(image.elements) > image.size * 3 / 4 && image.size > most_listed;
  for (std::int64_t period = 1; dense && period < std::min(longest_period, image.size); ++period) {
    if (auto pattern = repeats_after(period); !pattern.empty()) return pattern;
  }
  return repeats_after(image.size);
}

std::string storage_expression(const Image& image) {
  std::map<std::string, std::int64_t> tally{{image.filler(), 0}};
  for (const auto& element : image.elements) ++tally[element.second];
  const std::string common =
      std::ranges::max_element(tally, {}, [](const auto& entry) { return entry.second; })->first;
  std::vector<std::string> addresses;
  std::vector<std::string> values;
  for (const auto& [address, text] : image.elements) {
    if (text == common) continue;
    addresses.push_back(strfmt("{}", address));
    values.push_back(text);
  }
  const bool sparse = values.size() <= most_exceptions || image.size > 8 * std::ssize(values);
  if (image.elements.empty() || (image.size > most_listed / 8 && sparse)) {
    std::string full = strfmt("torch.full(({},), {}, {})", image.size, common, image.options());
    if (values.empty()) return full;
    return strfmt("{}.index_put_((torch.tensor({}),), torch.tensor({}, {}))", full, list(addresses),
                  list(values), image.options());
  }
  const std::vector<std::string> pattern = pattern_of(image);
  if (std::ssize(pattern) == image.size) {
    return strfmt("torch.tensor({}, {})", list(pattern), image.options());
  }
  return strfmt("torch.tensor(({} * {})[:{}], {})", list(pattern), image.size / pattern.size() + 1,
                image.size, image.options());
}

std::optional<double> parse_real(std::string_view text, DType dtype) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return round_to(dtype, value);
}

// One of the choices in Mismatch::allowed, for a floating dtype.
std::optional<std::string> real_condition(std::string_view choice, DType dtype, bool got_zero) {
  if (choice == "an infinity") return "abs(got) == inf";
  if (const std::size_t to = choice.find(" to "); to != std::string_view::npos) {
    const auto low = parse_real(choice.substr(0, to), dtype);
    const auto high = parse_real(choice.substr(to + 4), dtype);
    if (!low || !high) return std::nullopt;
    return strfmt("{} <= got <= {}", literal(*low), literal(*high));
  }
  const std::optional<double> value = parse_real(choice, dtype);
  if (!value) return std::nullopt;
  const bool by_text = std::isnan(*value) || (*value == 0 && got_zero);
  return by_text ? strfmt("str(got) == \"{}\"", literal(*value)) : "got == " + literal(*value);
}

}  // namespace

std::string literal(const Scalar& value, DType dtype) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "True" : "False";
  if (const auto* real = std::get_if<double>(&value)) return real_literal(*real, dtype);
  if (const auto* number = std::get_if<std::complex<double>>(&value)) {
    return strfmt("complex({}, {})", real_literal(number->real(), part_of(dtype)),
                  real_literal(number->imag(), part_of(dtype)));
  }
  return to_string(value, i64);
}

std::string tuple(const Dims& dims) {
  std::vector<std::string> items;
  for (const std::int64_t item : dims) items.push_back(strfmt("{}", item));
  return "(" + join(items, ", ") + (items.size() == 1 ? ",)" : ")");
}

std::optional<std::string> operand_statements(const Case& test,
                                              const std::vector<std::string>& names,
                                              std::int64_t margin) {
  std::int64_t elements = 0;
  for (const InputSpec& input : test.inputs) elements += input.layout.numel();
  if (elements > most_elements) return std::nullopt;

  const Storages needed = storages(test);
  const std::vector<Values> values = materialise(test);
  std::vector<Image> images;
  images.reserve(needed.list.size());
  for (const StorageSpec& storage : needed.list) {
    // PyTorch can do little with a storage dtype but view it.
    images.push_back(
        {storage.dtype, storage.size + 2 * margin, storage_dtypes.contains(storage.dtype)});
  }
  for (const bool adding : {false, true}) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (needed.of_operand[i] < 0) continue;
      Image& image = images[needed.of_operand[i]];
      const Array& all = values[i].all();
      if (adding) {
        add_values(image, test.inputs[i].layout.shifted(margin), all);
      } else {
        image.as_bits = image.as_bits || needs_bits(all);
      }
    }
  }

  std::string text;
  for (int i = 0; i < test.operand_count(); ++i) {
    const InputSpec& operand = test.operand(i);
    if (!operand.is_tensor()) {
      const bool absent = operand.kind == InputSpec::Kind::absent;
      text += strfmt("{} = {}\n", names[i], absent ? "None" : literal(operand.scalar));
      continue;
    }
    const Layout layout = operand.layout.shifted(margin);
    const Image& image = images[needed.of_operand[i]];
    const auto first = std::ranges::find(needed.of_operand, needed.of_operand[i]);
    const auto owner = static_cast<int>(first - needed.of_operand.begin());
    std::string value = names[owner];
    if (owner == i) value = storage_expression(image);
    if (owner == i && image.as_bits) {
      value += strfmt(".view(torch.{})", info(image.dtype).torch_name);
    }
    if (owner == i && layout == Layout::row_major(layout.shape) && layout.numel() == image.size) {
      if (layout.rank() != 1) value += strfmt(".view({})", tuple(layout.shape));
    } else if (owner == i || !same_view(operand, test.operand(owner))) {
      value += strfmt(".as_strided({}, {}, {})", tuple(layout.shape), tuple(layout.strides),
                      layout.offset);
    }
    text += strfmt("{} = {}\n", names[i], value);
  }
  return text;
}

std::string condition(const Mismatch& mismatch) {
  if (mismatch.window_got.empty()) return "";
  std::int64_t at = 0;
  for (int dim = 0; dim < mismatch.shape.size(); ++dim) {
    at = at * mismatch.window_shape[dim] + mismatch.first[dim] - mismatch.window_origin[dim];
  }
  const DType dtype = mismatch.window_got.dtype();
  if (is_packed(dtype)) return "got != " + literal(bits_of(mismatch.window_got).get(at));
  const Scalar got = mismatch.window_got.get(at);
  const Scalar expected = mismatch.window_expected.get(at);
  if (!is_floating(dtype)) {
    const bool one_answer = mismatch.allowed.find(" to ") == std::string::npos &&
                            mismatch.allowed.find(" or ") == std::string::npos &&
                            literal(got) != literal(expected);
    if (!is_complex(dtype))
      return one_answer ? "got == " + literal(expected) : "got != " + literal(got);
    return strfmt("str(got) {} str({})",
                  one_answer ? "==" : "!=", literal(one_answer ? expected : got));
  }
  // What follows the colon says how far off it was.
  const std::string allowed = mismatch.allowed.substr(0, mismatch.allowed.find(": off by"));
  if (constexpr std::string_view about = "about "; allowed.starts_with(about)) {
    const auto exact = parse_real(allowed.substr(about.size()), f64);
    if (exact)
      return strfmt("abs(got - {}) < {}", literal(*exact),
                    literal(std::abs(to_double(got) - *exact) / 2));
  }
  std::vector<std::string> choices;
  for (std::string_view rest = allowed; !rest.empty();) {
    const std::string_view choice = rest.substr(0, rest.find(" or "));
    rest.remove_prefix(std::min(rest.size(), choice.size() + 4));
    const auto holds = real_condition(choice, dtype, to_double(got) == 0);
    if (!holds) return strfmt("str(got) != \"{}\"", literal(got));
    choices.push_back(*holds);
  }
  return join(choices, " or ");
}

}  // namespace opcert::python
