#include <opcert/specs/case.h>

#include <opcert/specs/names.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

namespace opcert {
namespace {

constexpr auto form_names = std::to_array<std::string_view>({"new", "out", "inplace"});

void validate_operand(const InputSpec& spec, bool is_out) {
  if (!spec.is_tensor()) {
    if (is_out) throw Error("must be a tensor");
    return;
  }
  constexpr std::int64_t most_elements = std::int64_t{1} << 56;
  constexpr std::int64_t most_slack = std::int64_t{1} << 30;
  validate(spec.layout);
  if (!is_out) validate(spec.data, spec.dtype, spec.shape());
  if (spec.storage < InputSpec::own_storage) throw Error("a storage's number cannot be negative");
  if (spec.storage_size < 0 || spec.storage_size > most_elements) {
    throw Error(strfmt("storage_size {} is not between 0 and 2^56", spec.storage_size));
  }
  if (spec.storage_size > 0 && spec.layout.span_end() > spec.storage_size) {
    throw Error(strfmt("the view lies outside its storage: it needs {} elements of {}",
                       spec.layout.span_end(), spec.storage_size));
  }
  if (spec.placement.slack < 0 || spec.placement.slack > most_slack) {
    throw Error(strfmt("slack {} is not between 0 and 2^30", spec.placement.slack));
  }
}

// Comparing pairs costs the square of their number, and marking addresses costs their elements.
bool any_share_an_address(const std::vector<const Layout*>& views) {
  constexpr std::int64_t most_marked = std::int64_t{1} << 30;
  std::int64_t span = 0;
  std::int64_t elements = 0;
  for (const Layout* view : views) {
    span = std::max(span, view->span_end());
    elements += std::min(view->numel(), most_marked);
  }
  const std::int64_t pairs = std::ssize(views) * (std::ssize(views) - 1) / 2;
  if (std::max(span, elements) >= most_marked || elements + span / 64 >= 16 * pairs) {
    for (std::size_t i = 0; i < views.size(); ++i) {
      for (std::size_t j = 0; j < i; ++j) {
        if (overlap(*views[i], *views[j])) return true;
      }
    }
    return false;
  }
  std::vector<bool> taken(span);
  bool found = false;
  for (const Layout* view : views) {
    const auto each_address = [&](auto visit) {
      for_each_run(*view, 0, view->numel(), [&](auto address, auto stride, auto length) {
        for (std::int64_t i = 0; i < length; ++i) visit(address + i * stride);
      });
    };
    // In two steps, since a view may overlap itself.
    each_address([&](std::int64_t address) { found = found || taken[address]; });
    if (found) break;
    each_address([&](std::int64_t address) { taken[address] = true; });
  }
  return found;
}

}  // namespace

InputSpec InputSpec::tensor(DType dtype, const Layout& layout, DataSpec data) {
  return {.dtype = dtype, .layout = layout, .data = std::move(data)};
}

InputSpec InputSpec::number(Scalar value) {
  constexpr std::array<DType, 4> widest{boolean, i64, f64, c128};
  if (std::holds_alternative<Huge>(value)) {
    throw Error(to_string(value) + " overflows a 64-bit integer");
  }
  return {.kind = Kind::scalar, .dtype = widest[value.index()], .scalar = value};
}

InputSpec InputSpec::absent() { return {.kind = Kind::absent}; }

std::string_view name(CallForm form) { return name_in(form_names, form); }

CallForm parse_call_form(std::string_view text) {
  return parse_name<CallForm>("call form", form_names, text);
}

const InputSpec& Case::operand(int index) const {
  return index < std::ssize(inputs) ? inputs[index] : outs[index - inputs.size()];
}

InputSpec& Case::operand(int index) {
  return index < std::ssize(inputs) ? inputs[index] : outs[index - inputs.size()];
}

DType main_dtype(const Case& test) {
  // The op of a gradient has a suffix after a dot.
  const std::string_view op = std::string_view(test.op).substr(0, test.op.find('.'));
  // A condition or an index says nothing of the dtype under test.
  const int first = op == "where" || op == "embedding" || op == "embedding_bag" ? 1 : 0;
  for (int i = first; i < test.operand_count(); ++i) {
    if (test.operand(i).is_tensor()) return test.operand(i).dtype;
  }
  if (op != "arange") return f32;
  // Without a tensor, it is the dtype that the call asks for, or that its numbers have.
  const auto* asked = std::get_if<std::string>(test.attrs.find("dtype"));
  if (asked != nullptr) return parse_dtype(*asked);
  const auto is_real = [](const Attrs::Entry& attr) {
    return std::holds_alternative<double>(attr.second);
  };
  return std::ranges::any_of(test.attrs, is_real) ? f32 : i64;
}

Storages storages(const Case& test) {
  Storages result;
  result.list.reserve(test.operand_count());
  result.of_operand.assign(test.operand_count(), -1);
  std::map<int, int> shared;  // from a storage's number to its index in the list
  for (int i = 0; i < test.operand_count(); ++i) {
    const InputSpec& spec = test.operand(i);
    if (!spec.is_tensor()) continue;
    const int next = static_cast<int>(result.list.size());
    const int index = spec.storage == InputSpec::own_storage
                          ? next
                          : shared.try_emplace(spec.storage, next).first->second;
    if (index == next) result.list.push_back({spec.dtype, 0, spec.placement});
    std::int64_t& size = result.list[index].size;
    size = std::max({size, spec.layout.span_end(), spec.storage_size});
    result.of_operand[i] = index;
  }
  return result;
}

bool overlap(const InputSpec& a, const InputSpec& b) {
  return a.is_tensor() && b.is_tensor() && a.storage != InputSpec::own_storage &&
         a.storage == b.storage && overlap(a.layout, b.layout);
}

bool same_view(const InputSpec& a, const InputSpec& b) {
  return a.is_tensor() && b.is_tensor() && a.storage != InputSpec::own_storage &&
         a.storage == b.storage && a.layout == b.layout;
}

bool any_overlap(const Case& test, int operands) {
  std::map<int, std::vector<const Layout*>> views;
  for (int i = 0; i < operands; ++i) {
    const InputSpec& spec = test.operand(i);
    if (!spec.is_tensor() || spec.storage == InputSpec::own_storage) continue;
    if (spec.layout.numel() > 0) views[spec.storage].push_back(&spec.layout);
  }
  return std::ranges::any_of(views,
                             [](const auto& one) { return any_share_an_address(one.second); });
}

void validate(const Case& test) {
  constexpr int most_repeats = 10000;
  constexpr int most_threads = 1024;
  const auto place = [&](int operand) {
    if (operand < std::ssize(test.inputs)) return strfmt("inputs[{}]", operand);
    return test.outs.size() == 1 ? "out" : strfmt("out[{}]", operand - test.inputs.size());
  };
  bool shares = false;
  for (int i = 0; i < test.operand_count(); ++i) {
    try {
      validate_operand(test.operand(i), i >= std::ssize(test.inputs));
    } catch (const Error& error) {
      throw Error(strfmt("{}: {}", place(i), error.what()));
    }
    shares = shares || test.operand(i).storage != InputSpec::own_storage;
  }
  if (shares) {
    const Storages all = storages(test);
    for (int i = 0; i < test.operand_count(); ++i) {
      const int index = all.of_operand[i];
      if (index < 0 || all.list[index].dtype == test.operand(i).dtype) continue;
      throw Error(strfmt("{}: is {}, but storage {} holds {}", place(i),
                         name(test.operand(i).dtype), test.operand(i).storage,
                         name(all.list[index].dtype)));
    }
  }
  if (test.repeats < 1 || test.repeats > most_repeats) {
    throw Error(strfmt("repeats: {} is not between 1 and {}", test.repeats, most_repeats));
  }
  if (test.threads < 1 || test.threads > most_threads) {
    throw Error(strfmt("threads: {} is not between 1 and {}", test.threads, most_threads));
  }
  for (std::size_t i = 0; i < test.before.size(); ++i) {
    try {
      if (!test.before[i].before.empty()) throw Error("before: an earlier call cannot have any");
      validate(test.before[i]);
    } catch (const Error& error) {
      throw Error(strfmt("before[{}].{}", i, error.what()));
    }
  }
}

Case up_to(const Case& test, int earlier_call) {
  Case call = test.before.at(earlier_call);
  if (call.op != test.op) return test;
  call.name = test.name;
  call.before.assign(test.before.begin(), test.before.begin() + earlier_call);
  return call;
}

std::int64_t element_count(const Case& test) {
  // Low enough for sums over a batch not to overflow, and far above what a machine can hold.
  constexpr std::int64_t most = std::int64_t{1} << 44;
  std::int64_t count = 0;
  for (int i = 0; i < test.operand_count(); ++i) {
    const InputSpec& operand = test.operand(i);
    if (!operand.is_tensor()) continue;
    count = std::min(most, count + std::min(most, operand.layout.numel()));
  }
  for (const Case& earlier : test.before) count = std::max(count, element_count(earlier));
  return count;
}

}  // namespace opcert
