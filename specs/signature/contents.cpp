#include <opcert/specs/signature/contents.h>

#include <opcert/specs/strfmt.h>
#include <opcert/specs/values.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <unordered_set>

namespace opcert {
namespace {

using Meaning = Contents::Kind;

// Structured integers are held one by one.
constexpr std::int64_t most_integers = std::int64_t{1} << 21;

Integers integers_in(const InputSpec& input) {
  const Array values = Values(input).all().converted(i64);
  return {values.as<std::int64_t>().begin(), values.as<std::int64_t>().end()};
}

Array array_of(const Integers& integers) {
  Array array(i64, std::ssize(integers));
  std::ranges::copy(integers, array.as<std::int64_t>().begin());
  return array;
}

// One input's integers, seen as lengths. Sizes and offsets run along the last dim.
class Lengths {
 public:
  Lengths(const Contents& contents, const Dims& shape, const Extents& extents)
      : kind_(contents.kind),
        limit_(contents.limit.value(extents).value_or(0)),
        rows_(shape.empty() ? 1 : shape.product(0, shape.size() - 1)),
        width_((shape.empty() ? 1 : shape.back()) - (kind_ == Meaning::offsets ? 1 : 0)),
        floors_(std::max<std::int64_t>(rows_ * width_, 0), contents.least) {}

  Integers of(const Integers& values) const {
    if (kind_ < Meaning::offsets) return values;
    const bool has_start = kind_ == Meaning::offsets;
    Integers steps;
    for (std::int64_t i = 0; i < std::ssize(values); ++i) {
      if (i % (width_ + (has_start ? 1 : 0)) > 0) {
        steps.push_back(values[i] - values[i - 1]);
      } else if (!has_start) {
        steps.push_back(values[i]);
      }
    }
    return steps;
  }

  Integers as_values(const Integers& lengths) const {
    if (kind_ < Meaning::offsets) return lengths;
    Integers offsets;
    for (std::int64_t row = 0; row < rows_; ++row) {
      if (kind_ == Meaning::offsets) offsets.push_back(0);
      for (std::int64_t i = 0, end = 0; i < width_; ++i) {
        end += lengths[row * width_ + i];
        offsets.push_back(end);
      }
    }
    return offsets;
  }

  bool cover(const Integers& others) {
    if (others.size() != floors_.size()) return false;
    for (std::size_t i = 0; i < floors_.size(); ++i) floors_[i] = std::max(floors_[i], others[i]);
    return true;
  }

  Integers draw(Random& random) const {
    Integers lengths(floors_.size());
    if (kind_ == Meaning::lengths) {
      const bool all_full = random.chance(0.1);
      for (std::int64_t& length : lengths) length = all_full ? limit_ : telling(limit_, random);
      return lengths;
    }
    const int style = random.below(6);
    for (std::int64_t row = 0; row < rows_ && width_ > 0; ++row) {
      const auto own = std::span(lengths).subspan(row * width_, width_);
      const auto floors = std::span(floors_).subspan(row * width_, width_);
      std::int64_t spare = limit_ - std::reduce(floors.begin(), floors.end());
      for (std::int64_t i = 0; i < width_ && spare > 0; ++i) {
        const std::int64_t share = spare / (width_ - i);
        // Even shares; one that has nearly all; or any, with some of them empty.
        own[i] = i + 1 == width_ ? spare
                 : style == 0    ? share
                 : style == 1    ? std::min<std::int64_t>(spare, random.below(2))
                                 : telling(std::min(spare, 2 * share + 1), random);
        spare -= own[i];
      }
      random.shuffle(own);
      for (std::int64_t i = 0; i < width_; ++i) own[i] += floors[i];
    }
    return lengths;
  }

  // The nearest valid lengths, if there are any.
  std::optional<Integers> mended(Integers lengths) const {
    for (std::size_t i = 0; i < lengths.size(); ++i) {
      if (floors_[i] > limit_) return std::nullopt;
      lengths[i] = std::clamp(lengths[i], floors_[i], limit_);
    }
    for (std::int64_t row = 0; row < rows_ && kind_ != Meaning::lengths; ++row) {
      const auto own = std::span(lengths).subspan(row * width_, width_);
      std::int64_t excess = std::reduce(own.begin(), own.end()) - limit_;
      for (std::int64_t i = width_ - 1; i >= 0; --i) {
        const std::int64_t cut = std::min(excess, own[i] - floors_[row * width_ + i]);
        own[i] -= cut;
        excess -= cut;
      }
      if (excess != 0) return std::nullopt;
    }
    return lengths;
  }

 private:
  // Up to `most`: often at an end, or at or beside the edge of a block or a page.
  static std::int64_t telling(std::int64_t most, Random& random) {
    const std::int64_t any = random.between(0, most);
    const std::int64_t block = std::int64_t{1} << random.below(std::bit_width(1ULL + any));
    const std::int64_t edge = any / block * block + random.between(-1, 1);
    return std::clamp<std::int64_t>(
        random.pick<std::int64_t>({any, any, any, edge, edge, edge, most, most, 1, 0}), 0, most);
  }

  Meaning kind_;
  std::int64_t limit_;
  std::int64_t rows_;
  std::int64_t width_;
  Integers floors_;
};

Integers lengths_in(const Signature& signature, std::span<const InputSpec> inputs,
                    std::string_view name) {
  const int at = find_operand(signature.inputs, "input", name);
  if (!inputs[at].is_tensor()) return {};
  return Lengths(signature.inputs[at].contents, inputs[at].shape(), {}).of(integers_in(inputs[at]));
}

// How many indices in a row must be distinct or sorted among themselves.
std::int64_t run_length(const Contents& contents, const Dims& shape) {
  return contents.by_row && !shape.empty() && shape.product() > 0 ? shape.back() : shape.product();
}

void mend_run(const Contents& contents, std::int64_t limit, std::span<std::int64_t> indices) {
  std::unordered_set<std::int64_t> taken;
  std::vector<std::int64_t*> repeated;
  for (std::int64_t& index : indices) {
    if (std::ranges::count(contents.extra, index) > 0) continue;
    index = (index % limit + limit) % limit;
    if (contents.distinct && !taken.insert(index).second) repeated.push_back(&index);
  }
  std::int64_t next = 0;
  for (std::int64_t* index : repeated) {
    while (taken.contains(next)) ++next;
    *index = next++;
  }
  if (contents.sorted) std::ranges::sort(indices);
}

// Indices below the limit, which are distinct and sorted if they are to be.
Integers mended_indices(const Contents& contents, const Dims& shape, std::int64_t limit,
                        Integers indices) {
  const std::int64_t run = run_length(contents, shape);
  for (std::int64_t begin = 0; begin < std::ssize(indices); begin += run) {
    mend_run(contents, limit, std::span(indices).subspan(begin, run));
  }
  return indices;
}

Integers draw_indices(const Contents& contents, const Dims& shape, std::int64_t limit,
                      Random& random) {
  const std::int64_t count = shape.product();
  Integers indices(count);
  const int style = random.below(8);
  for (std::int64_t i = 0; i < count; ++i) {
    indices[i] = style == 0 ? i : style == 1 ? limit - 1 - i : random.between(0, limit - 1);
  }
  if (count > 0 && random.chance(0.5)) indices[random.below(count)] = limit - 1;
  indices = mended_indices(
      {.distinct = contents.distinct, .by_row = contents.by_row, .sorted = contents.sorted}, shape,
      limit, std::move(indices));
  const double share = contents.extra.empty() ? 0 : random.pick({0.0, 0.1, 0.3, 0.3, 0.7, 1.0});
  for (std::int64_t& index : indices) {
    if (share > 0 && random.chance(share)) index = random.pick(contents.extra);
  }
  return indices;
}

// The valid integers nearest to `given`; or with `random`, any.
std::optional<Integers> valid_integers(const Signature& signature, const Extents& extents,
                                       std::span<const InputSpec> earlier, const Dims& shape,
                                       const Integers& given, Random* random) {
  const Contents& contents = signature.inputs[earlier.size()].contents;
  if (!is_feasible(contents, shape, extents)) return std::nullopt;
  if (contents.kind == Meaning::indices) {
    const std::int64_t limit = contents.limit.value(extents).value_or(0);
    return random != nullptr ? draw_indices(contents, shape, limit, *random)
                             : mended_indices(contents, shape, limit, given);
  }
  Lengths lengths(contents, shape, extents);
  if (!contents.covers.empty() && !lengths.cover(lengths_in(signature, earlier, contents.covers))) {
    return std::nullopt;
  }
  const auto valid = lengths.mended(random != nullptr ? lengths.draw(*random) : lengths.of(given));
  return valid ? std::optional(lengths.as_values(*valid)) : std::nullopt;
}

// For each index of an input's dim 0, how much of its dim `unused.dim` is in use.
Integers used_extents(const Signature& signature, const Case& test, const Unused& unused,
                      const Dims& shape) {
  Integers lengths = lengths_in(signature, test.inputs, unused.lengths);
  if (unused.table.empty()) return lengths;
  const InputSpec& table = test.inputs[find_operand(signature.inputs, "input", unused.table)];
  if (!table.is_tensor() || lengths.empty()) return {};
  const Integers pages = integers_in(table);
  const std::int64_t width = std::ssize(pages) / std::ssize(lengths);
  Integers used(shape[0]);
  for (std::int64_t i = 0; i < width * std::ssize(lengths); ++i) {
    if (pages[i] < 0 || pages[i] >= shape[0]) continue;
    used[pages[i]] = std::max(used[pages[i]], lengths[i / width] - i % width * shape[unused.dim]);
  }
  return used;
}

std::string structure_of(const Contents& contents, std::int64_t limit) {
  const std::string floor =
      (contents.least > 0 ? strfmt(", each at least {}", contents.least) : "") +
      (contents.covers.empty() ? "" : ", each at least that of " + contents.covers);
  switch (contents.kind) {
    case Meaning::lengths: return strfmt("lengths up to {}{}", limit, floor);
    case Meaning::sizes: return strfmt("sizes that add up to {}{}", limit, floor);
    case Meaning::offsets: return strfmt("offsets that rise from 0 to {} in steps{}", limit, floor);
    case Meaning::ends: return strfmt("ends that rise to {} in steps{}", limit, floor);
    default:
      return strfmt("{}{}indices below {}", contents.sorted ? "sorted " : "",
                    contents.distinct ? "distinct " : "", limit);
  }
}

}  // namespace

bool has_structure(const Contents& contents) {
  return contents.kind > Meaning::indices ||
         (contents.kind == Meaning::indices &&
          (contents.distinct || contents.sorted || !contents.extra.empty()));
}

bool is_feasible(const Contents& contents, const Dims& shape, const Extents& extents) {
  if (contents.kind < Meaning::indices) return true;
  const std::int64_t limit = contents.limit.value(extents).value_or(-1);
  const std::int64_t count = shape.product();
  if (limit < 0 || (has_structure(contents) && count > most_integers)) return false;
  if (contents.kind == Meaning::indices) {
    return limit >=
           (contents.distinct ? run_length(contents, shape) : std::min<std::int64_t>(count, 1));
  }
  if (contents.kind == Meaning::lengths) return count == 0 || limit >= contents.least;
  const std::int64_t width =
      (shape.empty() ? 1 : shape.back()) - (contents.kind == Meaning::offsets ? 1 : 0);
  return width == 0 ? limit == 0 : width > 0 && width * contents.least <= limit;
}

std::optional<Array> draw_integers(const Signature& signature, const Extents& extents,
                                   std::span<const InputSpec> earlier, const Dims& shape,
                                   Random& random) {
  const auto integers = valid_integers(signature, extents, earlier, shape, {}, &random);
  return integers ? std::optional(array_of(*integers)) : std::nullopt;
}

bool mend_integers(const Signature& signature, const Extents& extents, Case& test, int input) {
  InputSpec& spec = test.inputs[input];
  if (!spec.is_tensor() || !has_structure(signature.inputs[input].contents)) return true;
  const Array held = generate(spec.data, spec.dtype, spec.shape(), 0, spec.layout.numel());
  const auto integers =
      valid_integers(signature, extents, std::span(test.inputs).first(input), spec.shape(),
                     integers_in(InputSpec::tensor(spec.dtype, Layout::row_major(spec.shape()),
                                                   DataSpec::custom(held))),
                     nullptr);
  if (integers) spec.data = DataSpec::custom(array_of(*integers).converted(spec.dtype));
  return integers.has_value();
}

bool keeps_bounds(const Operand& operand, const DataSpec& data, DType dtype) {
  if (!operand.bounded) return true;
  const auto stored = [&](double bound) {
    return is_floating(dtype) ? round_to(dtype, bound) : bound;
  };
  const double low = std::min(operand.low, stored(operand.low));
  const double high = std::max(operand.high, stored(operand.high));
  const auto within = [&](const Scalar& value) {
    return to_double(value) >= low && to_double(value) <= high;
  };
  const auto admitted = [&](const Scalar& value) {
    const bool is_poison = std::isnan(to_double(value)) || value == highest(dtype);
    return within(value) || (operand.unused && is_poison);
  };
  if (!std::ranges::all_of(data.patches, admitted, &Patch::value)) return false;
  switch (data.kind) {
    case DataKind::custom:
      for (std::int64_t i = 0; i < data.values.size(); ++i) {
        if (!admitted(data.values.get(i))) return false;
      }
      return true;
    case DataKind::zeros: return within(0.0);
    case DataKind::constant: return within(data.value);
    case DataKind::exact: return within(-4.0) && within(4.0);
    // No value is farther than 4.9 deviations from the mean.
    case DataKind::normal: return within(data.a - 5 * data.b) && within(data.a + 5 * data.b);
    case DataKind::linspace:
    case DataKind::uniform:
    case DataKind::distinct:
    case DataKind::integers: return within(data.a) && within(data.b);
    default: return false;
  }
}

void poison_unused(const Signature& signature, Case& test, bool finite) {
  for (std::size_t i = 0; i < test.inputs.size(); ++i) {
    const std::optional<Unused>& unused = signature.inputs[i].unused;
    InputSpec& input = test.inputs[i];
    // Where elements share an address, poison would reach those in use.
    if (!unused || !input.is_tensor() || input.layout.rank() <= unused->dim ||
        input.layout.numel() == 0 || input.layout.overlaps_itself()) {
      continue;
    }
    const Dims& shape = input.shape();
    const Integers used = used_extents(signature, test, *unused, shape);
    if (std::ssize(used) != shape[0]) continue;
    const Scalar poison = is_floating(input.dtype) && !finite
                              ? Scalar(std::numeric_limits<double>::quiet_NaN())
                              : highest(input.dtype);
    const std::int64_t length = shape[unused->dim];
    const std::int64_t inner = shape.product(unused->dim + 1, shape.size());
    const std::int64_t between = shape.product(1, unused->dim);
    for (std::int64_t row = 0; row < shape[0] * between; ++row) {
      const std::int64_t first = used[row / between];
      if (first >= length) continue;
      input.data.patches.push_back(
          {(row * length + first) * inner, (length - first) * inner, 1, poison});
    }
  }
}

void check_contents(const Signature& signature, const Extents& extents, const Case& test) {
  for (std::size_t i = 0; i < test.inputs.size(); ++i) {
    const Operand& operand = signature.inputs[i];
    const InputSpec& input = test.inputs[i];
    if (!input.is_tensor() || input.layout.numel() == 0) continue;
    if (!keeps_bounds(operand, input.data, input.dtype)) {
      throw Error(strfmt("inputs[{}]: the values of {} must lie in [{}, {}]", i, operand.name,
                         operand.low, operand.high));
    }
    if (!has_structure(operand.contents)) continue;
    const Integers given = integers_in(input);
    if (valid_integers(signature, extents, std::span(test.inputs).first(i), input.shape(), given,
                       nullptr) != given) {
      throw Error(strfmt(
          "inputs[{}]: {} must hold {}", i, operand.name,
          structure_of(operand.contents, operand.contents.limit.value(extents).value_or(0))));
    }
  }
}

}  // namespace opcert
