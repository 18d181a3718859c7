#include <opcert/specs/values.h>

#include <opcert/specs/strfmt.h>

#include <cstring>
#include <unordered_map>
#include <utility>

namespace opcert {
namespace {

// Larger tensors are generated a range at a time.
constexpr std::int64_t most_held = std::int64_t{1} << 22;

// Makes views of one storage agree: the first value that an address is given stands.
class Agreement {
 public:
  Agreement(std::int64_t storage_size, std::int64_t elements) {
    if (storage_size <= 16 * elements + 1024) dense_.resize(storage_size);
  }

  // The result must outlive later calls.
  Array apply(const InputSpec& spec, const Array& proposed) {
    Array values = proposed.clone();
    const int size = size_of(spec.dtype);
    std::int64_t index = 0;
    for_each_run(spec.layout, 0, values.size(), [&](auto address, auto stride, auto length) {
      for (std::int64_t i = 0; i < length; ++i, ++index, address += stride) {
        const std::byte*& first = dense_.empty() ? sparse_[address] : dense_[address];
        if (first == nullptr) {
          first = values.at(index);
        } else if (std::memcmp(first, values.at(index), size) != 0) {
          if (spec.data.kind == DataKind::custom) contradiction(spec, values, index, first);
          std::memcpy(values.at(index), first, size);
        }
      }
    });
    return values;
  }

 private:
  [[noreturn]] static void contradiction(const InputSpec& spec, const Array& values,
                                         std::int64_t index, const std::byte* first) {
    Array earlier(spec.dtype, 1);
    std::memcpy(earlier.data(), first, earlier.size_bytes());
    throw Error(
        strfmt("data contradicts the layout: element [{}] is {}, but shares its address with one "
               "that is {}",
               to_string(unravel(index, spec.shape())), to_string(values.get(index), spec.dtype),
               to_string(earlier.get(0), spec.dtype)));
  }

  std::vector<const std::byte*> dense_;
  std::unordered_map<std::int64_t, const std::byte*> sparse_;
};

Array generate_all(const InputSpec& spec) {
  return generate(spec.data, spec.dtype, spec.shape(), 0, spec.layout.numel());
}

// The layout that maps each index to the first one with the same address, for a view that overlaps
// itself only by broadcasting.
std::optional<Layout> first_indices(const Layout& layout) {
  Layout indices = Layout::row_major(layout.shape);
  Layout rest = layout;
  for (int dim = 0; dim < layout.rank(); ++dim) {
    if (layout.strides[dim] != 0) continue;
    indices.strides[dim] = 0;
    rest.shape[dim] = 1;
  }
  if (rest.overlaps_itself()) return std::nullopt;
  return indices;
}

}  // namespace

Values::Values(const Dims& shape, Array elements)
    : spec_(InputSpec::tensor(elements.dtype(), Layout::row_major(shape))),
      whole_(std::move(elements)) {}

Values::Values(const InputSpec& spec) : spec_(spec) {
  if (is_scalar()) whole_ = Array::of(spec.dtype, {&spec.scalar, 1});
  if (is_absent()) whole_ = Array();
  if (!spec.is_tensor()) return;
  const bool overlaps = spec.layout.overlaps_itself();
  if (size() > most_held && spec.data.kind != DataKind::custom) {
    if (overlaps && !first_indices(spec.layout)) {
      throw Error(
          "a view that overlaps itself other than by broadcasting is limited to 2^22 elements");
    }
    return;
  }
  whole_ = generate_all(spec);
  if (overlaps) whole_ = Agreement(spec.layout.span_end(), size()).apply(spec, *whole_);
}

std::int64_t Values::random_count() const {
  const DataSpec& data = spec_.data;
  const bool drawn = data.kind == DataKind::uniform || data.kind == DataKind::normal;
  if (!spec_.is_tensor() || !drawn || !data.patches.empty() || spec_.layout.overlaps_itself()) {
    return 0;
  }
  if (spec_.storage != InputSpec::own_storage) return 0;
  return data.period > 0 ? std::min(data.period, size()) : size();
}

Array Values::read(std::int64_t begin, std::int64_t count) const {
  if (whole_) return whole_->slice(begin, count);
  if (!spec_.layout.overlaps_itself()) return generate(spec_.data, dtype(), shape(), begin, count);
  Array values(dtype(), count);
  std::byte* next = values.data();
  const Layout indices = first_indices(spec_.layout).value_or(Layout::row_major(shape()));
  for_each_run(indices, begin, count, [&](auto index, auto stride, auto length) {
    const std::int64_t piece = stride == 1 ? length : 1;
    Array part;
    for (std::int64_t i = 0; i < length; i += piece) {
      if (i == 0 || stride != 0) {
        part = generate(spec_.data, dtype(), shape(), index + i * stride, piece);
      }
      next = std::copy_n(part.data(), part.size_bytes(), next);
    }
  });
  return values;
}

const Array& Values::all() const {
  if (!whole_) whole_ = is_absent() ? Array() : read(0, size());
  return *whole_;
}

std::vector<Values> materialise(const Case& test) {
  std::vector<Values> values;
  values.reserve(test.inputs.size());
  struct Usage {
    std::int64_t storage_size = 0;
    std::int64_t elements = 0;
  };
  std::unordered_map<int, Usage> usages;
  for (const InputSpec& spec : test.inputs) {
    if (!spec.is_tensor() || spec.storage == InputSpec::own_storage) continue;
    Usage& usage = usages[spec.storage];
    usage.storage_size = std::max(usage.storage_size, spec.layout.span_end());
    usage.elements += spec.layout.numel();
  }
  std::unordered_map<int, Agreement> shared;
  std::optional<bool> overlapping;
  for (const InputSpec& spec : test.inputs) {
    try {
      if (!spec.is_tensor() || spec.storage == InputSpec::own_storage) {
        values.emplace_back(spec);
        continue;
      }
      const auto [storage_size, elements] = usages.at(spec.storage);
      if (elements <= most_overlapping_elements) {
        Agreement& agreement =
            shared.try_emplace(spec.storage, storage_size, elements).first->second;
        values.emplace_back(spec.shape(), agreement.apply(spec, generate_all(spec)));
        continue;
      }
      if (!overlapping) overlapping = any_overlap(test, static_cast<int>(test.inputs.size()));
      const InputSpec* first =
          std::find_if(*overlapping ? test.inputs.data() : &spec, &spec,
                       [&](const auto& other) { return overlap(other, spec); });
      if (first != &spec && !same_view(*first, spec)) {
        throw Error("inputs that overlap in part are limited to 2^23 elements");
      }
      values.emplace_back(*first);
    } catch (const Error& error) {
      throw Error(strfmt("inputs[{}]: {}", values.size(), error.what()));
    }
  }
  return values;
}

void reconcile(Case& test) {
  std::unordered_map<int, Agreement> shared;
  std::vector<Array> held;  // the agreements point into these
  for (InputSpec& spec : test.inputs) {
    const bool own = spec.storage == InputSpec::own_storage;
    const bool custom = spec.data.kind == DataKind::custom;
    if (!spec.is_tensor() || spec.layout.numel() > most_held) continue;
    if (own && (!custom || !spec.layout.overlaps_itself())) continue;
    const Array proposed = generate_all(spec);
    const InputSpec yielding = InputSpec::tensor(spec.dtype, spec.layout);
    if (own) shared.erase(spec.storage);
    held.push_back(shared.try_emplace(spec.storage, 0, 0).first->second.apply(yielding, proposed));
    if (custom) spec.data = DataSpec::custom(held.back());
  }
}

}  // namespace opcert
