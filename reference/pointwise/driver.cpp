// Applies the rule of a pointwise op to a range: promotes and broadcasts the operands, tries each
// way in which a kernel may read them, and casts what is allowed to the dtype that it is stored in.
#include <opcert/reference/arrays/cast.h>
#include <opcert/reference/arrays/numbers.h>
#include <opcert/reference/arrays/piecewise.h>
#include <opcert/reference/arrays/rearrange.h>
#include <opcert/reference/pointwise/rule.h>
#include <opcert/specs/rules.h>

#include <array>
#include <cstring>
#include <utility>

namespace opcert::pointwise {
namespace {

constexpr int most_operands = 4;

struct Operand {
  Array values;  // of the range; one if it is single, and none if it is absent
  bool single = true;
  bool is_number = false;
  bool is_mask = false;

  Array piece(std::int64_t begin, std::int64_t count) const {
    return single ? values : values.slice(begin, count);
  }
};
using OperandList = std::array<Operand, most_operands>;

OperandList read_operands(const Rules& rules, const Call& call, const Range& range) {
  OperandList operands;
  int next = 0;
  for (const Values& input : call.inputs) {
    Operand& operand = operands[next];
    operand.is_mask = next++ == rules.mask;
    if (input.is_absent()) continue;
    operand.single = input.size() == 1;
    operand.is_number = input.is_scalar();
    operand.values =
        operand.single ? input.read(0, 1) : broadcast(input, call.results[0].shape, range);
  }
  for (const auto& [attr, value] : call.attrs) {
    if (std::holds_alternative<std::string>(value)) continue;
    Operand& operand = operands.at(next++);
    if (!call.attrs.has(attr)) continue;
    const auto* const whole = std::get_if<std::int64_t>(&value);
    const Scalar number = whole != nullptr ? Scalar(*whole) : Scalar(call.attrs.number(attr));
    operand = {.values = Array::of(whole != nullptr ? i64 : f64, {&number, 1}), .is_number = true};
  }
  return operands;
}

DType promoted_dtype(const Rules& rules, const Call& call) {
  if (!rules.predicate) return call.results[0].dtype;
  std::vector<InputSpec> inputs;
  for (const Values& input : call.inputs) {
    inputs.push_back(input.is_scalar()
                         ? InputSpec::number(input.all().get(0))
                         : InputSpec::tensor(input.dtype(), Layout::row_major(input.shape())));
  }
  return result_type(inputs);
}

bool same_bits(const Reals& a, const Reals& b) {
  return std::memcmp(a.data(), b.data(), a.size() * sizeof(double)) == 0;
}

void add_distinct(std::vector<Reals>& all, Reals values) {
  const auto is_same = [&](const Reals& known) { return same_bits(known, values); };
  if (std::ranges::none_of(all, is_same)) all.push_back(std::move(values));
}

// The way of a computed value into memory. A kernel need not round to the result's own dtype on the
// way to an `out` of another, nor to f32 on the way to 16 bits.
class Store {
 public:
  Store(DType own, DType stored)
      : own_(own),
        stored_(stored),
        by_f32_(is_floating(own) && own != f32 && (size_of(own) == 2 || size_of(stored) == 2)),
        by_own_(is_floating(own) && own != stored && own != f64) {}

  Array operator()(const Reals& values) const {
    if (!is_inexact(stored_)) return from_wholes(stored_, values.cast<std::int64_t>());
    return is_complex(stored_) ? cast(from_reals(part_of(stored_), values), stored_)
                               : from_reals(stored_, values);
  }

  // PyTorch's way comes first.
  std::vector<Reals> ways(const Reals& values) const {
    std::vector<Reals> all;
    const auto add = [&](Reals way) { add_distinct(all, std::move(way)); };
    if (by_own_ && by_f32_) add(rounded_to(own_, rounded_to(f32, values)));
    if (by_own_) add(rounded_to(own_, values));
    if (by_f32_) add(values.cast<float>().cast<double>());
    add(values);
    return all;
  }

  double least_normal() const {
    return std::ldexp(1.0, 2 - std::min(info(own_).max_exponent, info(stored_).max_exponent));
  }

 private:
  DType own_;
  DType stored_;
  bool by_f32_;
  bool by_own_;
};

// Allowed, for a piece.
struct Piece {
  explicit Piece(Eigen::Index size) : value(size), low(size), high(size), other(size) {}

  Reals value;
  Reals low;
  Reals high;
  Reals other;
};

class Evaluation {
 public:
  Evaluation(const Rules& rules, const Call& call, const Range& range)
      : rules_(rules),
        operands_(read_operands(rules, call, range)),
        dtype_(promoted_dtype(rules, call)),
        own_(call.results[0].dtype),
        stored_(call.stored[0]),
        store_(own_, stored_),
        fast_(call.accuracy == Accuracy::fast),
        declared_(call.own) {}

  Expected expect(std::int64_t begin, std::int64_t count) const {
    return is_floating(dtype_) ? expect_reals(begin, count) : expect_wholes(begin, count);
  }

 private:
  template <class Value>
  void describe(Operands<Value>& element) const {
    element.dtype = dtype_;
    element.fast = fast_;
    for (unsigned i = 0; i < most_operands; ++i) {
      if (operands_[i].values.empty()) element.absent |= 1U << i;
      if (operands_[i].single) element.single |= 1U << i;
    }
  }

  // Calls visit(i) with `element` holding the operands of each element i.
  template <class Value, class Column, class Visit>
  static void for_each(Operands<Value>& element,
                       const std::array<const Column*, most_operands>& columns, Eigen::Index count,
                       Visit visit) {
    // Without Eigen's checks of each index, which would take longer than most rules.
    std::array<const typename Column::Scalar*, most_operands> data{};
    std::array<Eigen::Index, most_operands> step{};
    for (int operand = 0; operand < most_operands; ++operand) {
      data[operand] = columns[operand]->data();
      step[operand] = columns[operand]->size() == count ? 1 : 0;
    }
    for (Eigen::Index i = 0; i < count; ++i) {
      element.x = data[0][i * step[0]];
      element.y = data[1][i * step[1]];
      element.z = data[2][i * step[2]];
      element.w = data[3][i * step[3]];
      visit(i);
    }
  }

  Expected expect_wholes(std::int64_t begin, std::int64_t count) const {
    std::array<Wholes, most_operands> columns;
    for (int i = 0; i < most_operands; ++i) {
      const Operand& operand = operands_[i];
      const DType dtype = operand.is_mask ? boolean : dtype_;
      columns[i] = operand.values.empty() ? Wholes::Zero(1)
                                          : to_wholes(cast(operand.piece(begin, count), dtype));
    }
    WholeElement element{};
    describe(element);
    Wholes results(count);
    std::vector<Leeway> leeways;
    for_each<std::int64_t, Wholes>(element, {columns.data(), &columns[1], &columns[2], &columns[3]},
                                   count, [&](auto i) {
                                     const Whole result = rules_.whole(element);
                                     results[i] = result.value_or(0);
                                     if (result) return;
                                     leeways.resize(count);
                                     leeways[i] = leeway::unspecified;
                                   });
    Expected expected = expect_cast(from_wholes(own_, results), stored_, Accuracy::strict);
    expected.element_leeway = std::move(leeways);
    if (rules_.selects && stored_ == boolean) {
      expected.low = expected.value;
      expected.high = Array(boolean, count);
      writable_map_as<std::uint8_t>(expected.high) = map_as<std::uint8_t>(expected.value) * 255;
    }
    return expected;
  }

  // The distinct values that a kernel may take an operand to have. PyTorch's come first.
  std::vector<Reals> readings(const Operand& operand, const Array& values) const {
    if (values.empty()) return {Reals::Zero(1)};
    std::vector<Reals> all;
    const auto add = [&](Reals reading) { add_distinct(all, std::move(reading)); };
    const bool held = info(values.dtype()).digits <= info(dtype_).digits &&
                      info(values.dtype()).max_exponent <= info(dtype_).max_exponent;
    if (held || operand.is_mask || dtype_ == f64) {
      add(to_reals(values));
    } else {
      const Array in_f32 = cast(values, f32);
      if (!operand.is_number || rules_.casting != Casting::not_numbers || fast_) {
        add(to_reals(cast(in_f32, dtype_)));
        if (dtype_ != f32) add(to_reals(cast(values, dtype_)));
      }
      if (rules_.casting != Casting::required) {
        add(to_reals(in_f32));
        add(to_reals(values));
      }
    }
    if (fast_ && !rules_.predicate && rules_.mask < 0) add(flushed(dtype_, all.front()));
    return all;
  }

  template <class T>
  Piece evaluate(Allowed (*rule)(const Element<T>&),
                 const std::array<const Reals*, most_operands>& columns,
                 std::vector<Leeway>& leeways) const {
    Element<T> element{};
    describe(element);
    Piece piece(std::ssize(leeways));
    double* const value = piece.value.data();
    double* const low = piece.low.data();
    double* const high = piece.high.data();
    double* const other = piece.other.data();
    Leeway* const leeway = leeways.data();
    for_each<T, Reals>(element, columns, std::ssize(leeways), [&](auto i) {
      const Allowed allowed = rule(element);
      value[i] = allowed.value;
      low[i] = allowed.low;
      high[i] = allowed.high;
      other[i] = allowed.other;
      leeway[i] |= allowed.leeway;
    });
    return piece;
  }

  // An element has one interval, so those of two readings are joined. Points stay apart.
  static void join(Piece& first, const Piece& next) {
    for (Eigen::Index i = 0; i < first.value.size(); ++i) {
      if (!(next.low[i] < next.high[i])) continue;
      const bool has_interval = first.low[i] < first.high[i];
      first.low[i] = has_interval ? std::min(first.low[i], next.low[i]) : next.low[i];
      first.high[i] = has_interval ? std::max(first.high[i], next.high[i]) : next.high[i];
    }
  }

  Expected expect_reals(std::int64_t begin, std::int64_t count) const {
    std::array<std::vector<Reals>, most_operands> choices;
    std::size_t combinations = 1;
    for (int i = 0; i < most_operands; ++i) {
      choices[i] = readings(operands_[i], operands_[i].piece(begin, count));
      combinations *= choices[i].size();
    }
    Piece all(0);
    std::vector<Reals> points;
    std::vector<Leeway> leeways(count);
    for (std::size_t combination = 0; combination < combinations; ++combination) {
      std::array<const Reals*, most_operands> columns{};
      for (std::size_t i = 0, rest = combination; i < most_operands; rest /= choices[i++].size()) {
        columns[i] = &choices[i][rest % choices[i].size()];
      }
      Piece piece = dtype_ == f64 ? evaluate(rules_.real.for_f64, columns, leeways)
                                  : evaluate(rules_.real.for_f32, columns, leeways);
      add_distinct(points, piece.value);
      add_distinct(points, piece.other);
      if (combination == 0) {
        all = std::move(piece);
      } else {
        join(all, piece);
      }
    }
    widen(declared_, own_, all.value, all.low, all.high);
    if (fast_ && !rules_.predicate && rules_.mask < 0) {
      const double least = store_.least_normal();
      points.emplace_back(
          (all.low < least && all.high > -least).select(all.value * 0.0, all.value));
    }
    Expected expected = stored(all, points);
    if (std::memcmp(leeways.data(), leeways.data() + 1, count - 1) == 0) {  // all alike
      expected.leeway |= leeways[0];
    } else {
      expected.element_leeway = std::move(leeways);
    }
    return expected;
  }

  Expected stored(const Piece& piece, const std::vector<Reals>& points) const {
    Expected expected{.leeway = leeway::nan_payload};
    std::vector<Array>& alternatives = expected.alternatives;
    for (const Reals& point : points) {
      for (const Reals& way : store_.ways(point)) {
        Array result = store_(way);
        if (expected.value.empty()) {
          expected.value = std::move(result);
        } else if (result != expected.value && std::ranges::count(alternatives, result) == 0) {
          alternatives.push_back(std::move(result));
        }
      }
    }
    if (!(piece.low < piece.high).any()) return expected;
    Reals low = piece.low;
    Reals high = piece.high;
    for (const Reals& way : store_.ways(piece.low)) low = low.min(way);
    for (const Reals& way : store_.ways(piece.high)) high = high.max(way);
    expected.low = store_(low);
    expected.high = store_(high);
    return expected;
  }

  const Rules& rules_;
  OperandList operands_;
  DType dtype_;
  DType own_;
  DType stored_;
  Store store_;
  bool fast_;
  OwnAccuracy declared_;
};

}  // namespace

Expected expect_pointwise(const Rules& rules, const Call& call, const Range& range) {
  const Evaluation evaluation(rules, call, range);
  return piecewise(range.count, [&](std::int64_t begin, std::int64_t count) {
    return evaluation.expect(begin, count);
  });
}

Reference pointwise_reference(std::string op, const Rules& rules) {
  return {std::move(op), ByRules{rules}};
}

}  // namespace opcert::pointwise
