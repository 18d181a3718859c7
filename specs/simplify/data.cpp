// The steps that simplify what tensors hold.
#include <opcert/specs/simplify/simplify.h>

#include <opcert/specs/random.h>
#include <opcert/specs/signature/signature.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace opcert {
namespace {

// Up to here a tensor is written out value by value.
constexpr std::int64_t most_listed = 64;
constexpr std::int64_t plain_period = 97;

constexpr double infinity = std::numeric_limits<double>::infinity();

// In the order of how little they say about a fault: one that 0.25 shows is not about ties.
constexpr auto everyday_values =
    std::to_array<double>({0, -1, 0.25, 0.75, 1.25, -0.25, -0.75, -1.25, 0.5, 1.5, 2.5, -0.5, -1.5,
                           -2.5, -0.0, infinity, -infinity});

bool is_simplified(const OpSpec& op, const Case& test, int input) {
  return input < std::ssize(test.inputs) && test.inputs[input].is_tensor() &&
         param_of(op, test, input).role != Role::index;
}

// For an input with bounds, up to 7 multiples of a power of two, positive where they can be.
std::optional<DataSpec> plain_within_bounds(const OpSpec& op, const Case& test, int input) {
  const DType dtype = test.inputs[input].dtype;
  if (!op.signature || !op.signature->inputs[input].bounded || dtype == boolean)
    return std::nullopt;
  const Operand& operand = op.signature->inputs[input];
  constexpr double most_steps = 7;
  const double high = operand.high;
  const double low = high > 0 ? std::max(operand.low, 0.0) : operand.low;
  double step = std::exp2(std::floor(std::log2((high - low) / most_steps)));
  step = is_inexact(dtype) && step > 0 ? std::min(step, 1.0) : 1;
  const double first = std::min((std::floor(low / step) + 1) * step, high);
  DataSpec plain = DataSpec::of(DataKind::arange, first, step);
  plain.period = static_cast<std::int64_t>(std::min((high - first) / step + 1, most_steps));
  return plain;
}

// The values of plain_values, but for bool.
DataSpec plain_generator(DType dtype) {
  DataSpec plain =
      dtype == boolean ? DataSpec::of(DataKind::bernoulli) : DataSpec::of(DataKind::arange, 1, 1);
  plain.period = plain_period;
  return plain;
}

bool same_element(const Array& a, const Array& b, std::int64_t index) {
  return std::memcmp(a.at(index), b.at(index), size_of(a.dtype())) == 0;
}

// Numbers with fewer digits, nearer to 1 or without their sign.
std::vector<Scalar> shorter_numbers(std::int64_t value) {
  std::vector<Scalar> shorter;
  if (value == std::numeric_limits<std::int64_t>::min()) return {value + 1};
  if (value < 0) shorter.emplace_back(-value);
  const std::int64_t sign = value < 0 ? -1 : 1;
  const std::int64_t size = sign * value;
  for (std::uint64_t power = 2; power < static_cast<std::uint64_t>(size); power *= 2) {
    for (const auto one :
         {static_cast<std::int64_t>(power), static_cast<std::int64_t>(power + 1)}) {
      if (one < size) shorter.emplace_back(sign * one);
    }
  }
  return shorter;
}

std::vector<Scalar> shorter_numbers(double value) {
  std::vector<Scalar> shorter;
  if (std::signbit(value)) shorter.emplace_back(-value);
  if (!std::isfinite(value) || value == 0) return shorter;
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  for (int step = exponent; step != 0; step /= 2) {
    if (exponent != 1) shorter.emplace_back(std::ldexp(fraction, exponent - step));
  }
  for (int digits = 1; digits < 53; digits += 1 + digits / 4) {
    const double cut = std::ldexp(std::trunc(std::ldexp(fraction, digits)), exponent - digits);
    if (cut == value) break;
    shorter.emplace_back(cut);
  }
  return shorter;
}

std::vector<Scalar> simpler_scalars(const Scalar& value) {
  if (const auto* complex = std::get_if<std::complex<double>>(&value)) {
    if (complex->imag() == 0 && !std::signbit(complex->imag()))
      return simpler_scalars(complex->real());
    if (*complex == std::complex(1.0, 1.0)) return {1.0};
    return {complex->real(), std::complex(1.0, 1.0)};
  }
  std::vector<Scalar> simpler;
  const double real = to_double(value);
  for (const double everyday : everyday_values) {
    if (std::bit_cast<std::uint64_t>(everyday) == std::bit_cast<std::uint64_t>(real))
      return simpler;
    simpler.emplace_back(everyday);
  }
  const auto* integer = std::get_if<std::int64_t>(&value);
  const std::vector<Scalar> shorter =
      integer != nullptr ? shorter_numbers(*integer) : shorter_numbers(real);
  simpler.insert(simpler.end(), shorter.begin(), shorter.end());
  return simpler;
}

// `change` gets a copy of the input's values.
template <class Change>
Edit change_values(int input, std::int64_t size, const Change& change) {
  return [=](Case& test) {
    if (input >= std::ssize(test.inputs) || test.inputs[input].layout.numel() != size) return false;
    const Array before = frozen(test.inputs[input]);
    Array values = before.clone();
    change(values);
    set_data(test, input, DataSpec::custom(values));
    return values != before;
  };
}

void add_element_steps(int input, const InputSpec& spec, const Array& plain,
                       std::vector<Edit>& edits) {
  const Array& values = spec.data.values;
  // Where several indices share an address, only the first one's value is free.
  std::vector<std::int64_t> odd;
  std::vector<bool> taken(spec.layout.overlaps_itself() ? spec.layout.span_end() : 0);
  for (std::int64_t i = 0; i < values.size(); ++i) {
    if (!taken.empty()) {
      auto seen = taken[spec.layout.address(unravel(i, spec.shape()))];
      if (seen) continue;
      seen = true;
    }
    if (!same_element(values, plain, i)) odd.push_back(i);
  }
  constexpr std::size_t most_pieces = 16;
  for (std::size_t pieces = 1; pieces <= most_pieces && pieces < 2 * odd.size(); pieces *= 2) {
    for (std::size_t piece = 0; piece < pieces; ++piece) {
      const std::int64_t begin = odd[piece * odd.size() / pieces];
      const std::int64_t end =
          odd[std::max<std::size_t>((piece + 1) * odd.size() / pieces, 1) - 1] + 1;
      if (end <= begin) continue;
      edits.push_back(change_values(input, values.size(), [=](Array& target) {
        for (std::int64_t i = begin; i < end; ++i) target.set(i, plain.get(i));
      }));
    }
  }
  if (odd.size() > most_pieces) return;
  for (const std::int64_t index : odd) {
    for (const Scalar& value : simpler_scalars(values.get(index))) {
      if (!holds(spec.dtype, value)) continue;
      edits.push_back(
          change_values(input, values.size(), [=](Array& target) { target.set(index, value); }));
    }
  }
}

}  // namespace

Array plain_values(const OpSpec& op, const Case& test, int input) {
  const InputSpec& spec = test.inputs[input];
  const std::optional<DataSpec> bounded = plain_within_bounds(op, test, input);
  return bounded ? generate(*bounded, spec.dtype, spec.shape(), 0, spec.layout.numel())
                 : plain_values(spec.dtype, spec.layout.numel());
}

Edit use_plain_values(const OpSpec& op, int input) {
  return [&op, input](Case& test) {
    bool changed = false;
    for (int i = 0; i < std::ssize(test.inputs); ++i) {
      if ((input >= 0 && i != input) || !is_simplified(op, test, i)) continue;
      const InputSpec& spec = test.inputs[i];
      const DataSpec plain =
          spec.layout.numel() > most_listed
              ? plain_within_bounds(op, test, i).value_or(plain_generator(spec.dtype))
              : DataSpec::custom(plain_values(op, test, i));
      changed = changed || spec.data.kind != plain.kind || spec.data.values != plain.values ||
                spec.data.period != plain.period || !spec.data.patches.empty();
      set_data(test, i, plain);
    }
    return changed;
  };
}

Edit use_ordinary_values(const OpSpec& op, int input, std::uint64_t seed) {
  return [&op, input, seed](Case& test) {
    if (!is_simplified(op, test, input)) return false;
    const Param& param = param_of(op, test, input);
    DataSpec data = test.inputs[input].dtype == boolean
                        ? DataSpec::of(DataKind::bernoulli)
                        : DataSpec::of(DataKind::distinct, param.low, param.high);
    data.seed = derive_seed(seed, input);
    data.period = 1009;
    set_data(test, input, data);
    return true;
  };
}

std::int64_t compact_data(Case& test) {
  std::int64_t left = 0;
  for (InputSpec& input : test.inputs) {
    const Array values = input.data.values;
    if (values.size() <= most_listed || input.storage != InputSpec::own_storage) {
      left += values.size();
      continue;
    }
    DataSpec compact = plain_generator(input.dtype);
    const Array plain = generate(compact, input.dtype, input.shape(), 0, values.size());
    for (std::int64_t i = 0; i < values.size() && std::ssize(compact.patches) < most_listed; ++i) {
      if (!same_element(values, plain, i)) compact.patches.push_back({i, 1, 1, values.get(i)});
    }
    if (generate(compact, input.dtype, input.shape(), 0, values.size()) == values) {
      input.data = compact;
    }
    left += input.data.values.size();
  }
  return left;
}

std::vector<Edit> simpler_data(const OpSpec& op, const Case& test) {
  std::vector<Edit> edits{use_plain_values(op)};
  for (int i = 0; i < std::min<int>(static_cast<int>(test.inputs.size()), 8); ++i) {
    const InputSpec& spec = test.inputs[i];
    if (!spec.is_tensor()) continue;
    if (test.inputs.size() > 1) edits.push_back(use_plain_values(op, i));
    // Values that matter have to be written out, or a change of shape would draw others.
    const DataKind kind = spec.data.kind;
    const bool keeps_its_nature = kind == DataKind::arange || kind == DataKind::constant ||
                                  kind == DataKind::zeros || kind == DataKind::bernoulli ||
                                  info(kind).has_axis || param_of(op, test, i).role == Role::index;
    // Plain data too may hold what the fault needs: 89, or its largest value twice.
    const std::int64_t most_kept = kind == DataKind::arange ? 2 * plain_period : most_listed;
    const std::int64_t limit =
        keeps_its_nature && spec.data.patches.empty() ? most_kept : most_frozen;
    if (kind == DataKind::custom || spec.layout.numel() > limit) continue;
    edits.emplace_back([i, limit](Case& one) {
      if (i >= std::ssize(one.inputs) || one.inputs[i].layout.numel() > limit) return false;
      set_data(one, i, DataSpec::custom(frozen(one.inputs[i])));
      return true;
    });
  }
  return edits;
}

std::vector<Edit> simpler_values(const OpSpec& op, const Case& test) {
  std::vector<Edit> edits;
  for (int i = 0; i < std::min<int>(static_cast<int>(test.inputs.size()), 8); ++i) {
    const InputSpec& spec = test.inputs[i];
    if (spec.kind == InputSpec::Kind::scalar && to_double(spec.scalar) != 2) {
      std::vector<Scalar> simpler = simpler_scalars(spec.scalar);
      simpler.insert(simpler.begin(), 2.0);
      for (const Scalar& value : simpler) {
        if (!holds(spec.dtype, value)) continue;
        edits.emplace_back([i, typed = Array::of(spec.dtype, {&value, 1}).get(0)](Case& one) {
          if (i >= std::ssize(one.inputs) || one.inputs[i].is_tensor()) return false;
          one.inputs[i] = InputSpec::number(typed);
          return true;
        });
      }
    }
    if (is_simplified(op, test, i) && spec.data.kind == DataKind::custom &&
        spec.layout.span_end() < 64 * most_frozen) {
      add_element_steps(i, spec, plain_values(op, test, i), edits);
    }
  }
  return edits;
}

}  // namespace opcert
