#include <opcert/harness/sweep/calls.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace opcert::sweep {
namespace {

// Enough that a transfer outweighs a launch, and few enough that each thread's stay in the cache.
constexpr std::int64_t most_piece_elements = std::int64_t{1} << 20;
constexpr std::int64_t most_listed_elements = std::int64_t{1} << 16;

}  // namespace

std::optional<Dims> Calls::shape_for(std::int64_t count) const {
  for (int rank = 1; rank <= max_rank; ++rank) {
    if (!domain.has_rank(rank)) continue;
    // Outer strides must be aligned too, in the input and in the result.
    const std::int64_t narrowest = std::min(size_of(swept.dtype), size_of(swept.result));
    const std::int64_t aligned = std::lcm(domain.alignment, narrowest) / narrowest;
    const std::int64_t unit = std::lcm(domain.inner_multiple, rank > 1 ? aligned : 1);
    const std::int64_t inner = std::min((count + unit - 1) / unit, domain.max_inner / unit) * unit;
    if (inner == 0 || (rank == 1 && inner < count)) continue;
    Dims shape = Dims::filled(rank, 1);
    shape[0] = (count + inner - 1) / inner;
    shape[rank - 1] = inner;
    if (shape.product() <= domain.max_elements) return shape;
  }
  if (count == 1 && domain.has_rank(0) && domain.inner_multiple == 1) return Dims{};
  return std::nullopt;
}

std::int64_t Calls::piece_size(std::int64_t inputs) const {
  auto size = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(inputs));
  size = std::min(size, most_piece_elements);
  while (size > 0 && !shape_for(size)) size /= 2;
  return size;
}

Case Calls::with(Places places, std::int64_t count) const {
  const Layout layout = Layout::row_major(shape_for(count).value());
  const Array values = Patterns(swept.dtype).array(places, layout.numel());
  Case test{.op = swept.op,
            .call = form,
            .attrs = swept.attrs,
            .inputs = {InputSpec::tensor(swept.dtype, layout, DataSpec::custom(values))},
            .seed = seed};
  if (form == CallForm::out) test.outs.push_back(InputSpec::tensor(swept.result, layout));
  return test;
}

// A piece of that many lies within one power of two, where values are evenly spaced.
Case Calls::written_out(Places places, std::int64_t count) const {
  Case test = with(places, count);
  const Patterns patterns(swept.dtype);
  const double first = patterns.value(places.begin);
  const double last = patterns.value(places.end - 1);
  const std::int64_t elements = test.inputs[0].layout.numel();
  if (swept.dtype != f32 || elements <= most_listed_elements || !std::isfinite(first + last)) {
    return test;
  }
  const double step = places.size() > 1 ? patterns.value(places.begin + 1) - first : 0;
  DataSpec& data = test.inputs[0].data = DataSpec::of(DataKind::arange, first, step);
  data.patches = {{places.size() - 1, elements - places.size() + 1, 1, last}};
  return test;
}

}  // namespace opcert::sweep
