// flip, tril, triu, tile and pad.
#include <opcert/kernels/core/element.h>
#include <opcert/kernels/core/family.h>
#include <opcert/kernels/core/row_major.h>
#include <opcert/kernels/core/row_run.h>
#include <opcert/kernels/movement/constant.h>
#include <opcert/kernels/movement/copy.h>
#include <opcert/kernels/pointwise/map.h>

#include <cmath>
#include <string>
#include <string_view>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

constexpr const char* extend_path = "movement.extend";
constexpr const char* triangle_path = "movement.triangle";
constexpr const char* extend_rows_path = "movement.extend_rows";
constexpr const char* triangle_rows_path = "movement.triangle_rows";

// Of a result, so that no extent or count overflows.
constexpr double most_elements = 0x1p56;

// What lies beyond the ends of the input.
enum class Beyond : std::uint8_t { constant, reflection, edge, repetition };

// The position in the input that gives one relative to its start. Negative for the constant.
template <class Index>
__device__ __forceinline__ Index source_of(Index position, Index extent, Beyond beyond) {
  if (position >= 0 && position < extent) return position;
  const Index edge = position < 0 ? 0 : extent - 1;
  switch (beyond) {
    case Beyond::reflection: return edge + (edge - position);
    case Beyond::edge: return edge;
    case Beyond::repetition: return position % extent;
    default: return -1;
  }
}

struct Extension {
  struct Dim {
    std::int64_t extent;  // of the result
    std::int64_t stride;
    std::int64_t source_extent;
    std::int64_t source_stride;
    std::int64_t before;  // where the input starts in the result
  };

  Fixed<Dim, max_rank> dims;
  int rank;
  Beyond beyond;
  std::int64_t count;
};

template <class T>
__global__ void extend_kernel(__grid_constant__ InPlace<Extension> plan, T* out, const T* x,
                              const T* constant) {
  std::int64_t index = thread_index();
  if (index >= plan.count) return;
  std::int64_t to = 0;
  std::int64_t from = 0;
  bool inside = true;
  OPCERT_NO_UNROLL
  for (int d = plan.rank - 1; d >= 0; --d) {
    const Extension::Dim& dim = plan.dims[d];
    const std::int64_t outer = d > 0 ? index / dim.extent : 0;
    const std::int64_t position = index - outer * dim.extent;
    index = outer;
    to += position * dim.stride;
    const std::int64_t source = source_of(position - dim.before, dim.source_extent, plan.beyond);
    inside = inside && source >= 0;
    from += source * dim.source_stride;
  }
  out[to] = inside ? x[from] : *constant;
}

// The input's part of an Extension, in the dims of a Tiling.
struct Margins {
  Fixed<int, max_rank> before;
  Fixed<int, max_rank> source_extents;
  Beyond beyond;
};

template <class T>
__global__ void __launch_bounds__(block_threads, resident_blocks<true>)
    extend_rows(__grid_constant__ InPlace<Tiling> tiling,
                __grid_constant__ InPlace<Margins> margins, const T* constant) {
  constexpr int width = run_width(sizeof(T));
  unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= tiling.total) return;
  const int slot = split(index, tiling.counts[0]);
  int to = 0;
  int from = 0;
  bool inside = true;
  OPCERT_NO_UNROLL
  for (int dim = 1; dim <= tiling.outer.rank; ++dim) {
    const Nest::Dim& outer = tiling.outer.dims[dim - 1];
    const int position = split(index, outer.extent);
    const int source =
        source_of(position - margins.before[dim], margins.source_extents[dim], margins.beyond);
    inside = inside && source >= 0;
    to += position * outer.strides[0];
    from += max(source, 0) * outer.strides[1];
  }

  T* const out = element<T>(tiling, 0, to);
  const int column = first_column<T, width>(tiling, out, slot);
  const unsigned mask = present<width>(column, tiling.extents[0]);
  const T* const row = element<T>(tiling, 1, from);
  const int step = tiling.strides[1][0];
  const int first = column - margins.before[0];
  const int extent = margins.source_extents[0];
  const unsigned within = inside && first > -width ? mask & present<width>(first, extent) : 0;
  Run<T, width> run;
  if (is_vector<T, width>(row + std::int64_t{first} * step, step, within)) {
    run = same_bits<Run<T, width>>(load_vector<T, width>(row + first));
  } else if (margins.beyond == Beyond::constant) {
    const T filler = *constant;
    const T* source = row + std::int64_t{first} * step;
    OPCERT_UNROLL
    for (int k = 0; k < width; ++k, source += step)
      run[k] = ((within >> k) & 1U) != 0 ? *source : filler;
  } else {
    OPCERT_UNROLL
    for (int k = 0; k < width; ++k) {
      const int position = ((mask >> k) & 1U) != 0 ? first + k : 0;
      run[k] = row[source_of(position, extent, margins.beyond) * step];
    }
  }
  const int out_step = tiling.strides[0][0];
  store_run<T, width>(out + std::int64_t{column} * out_step, out_step, mask,
                      same_bits<Bits128>(run));
}

// The third offset is the element's diagonal: its column less its row.
template <class T>
__global__ void triangle_kernel(__grid_constant__ InPlace<WideIndexer<3>> indexer,
                                std::int64_t count, T* out, const T* x, std::int64_t lowest,
                                std::int64_t highest) {
  if (thread_index() >= count) return;
  const auto at = indexer.offsets(thread_index());
  out[at[0]] = at[2] >= lowest && at[2] <= highest ? x[at[1]] : T{};
}

// The same, by runs. It reads only the elements that stay.
template <class T>
__global__ void __launch_bounds__(block_threads, resident_blocks<true>)
    triangle_rows(__grid_constant__ InPlace<Tiling> tiling, int lowest, int highest) {
  const RowRun<T, 3> run = RowRun<T, 3>::take(tiling);
  if (run.mask == 0) return;
  const auto first = static_cast<int>(run.offset(2));
  const int step = tiling.strides[2][0];
  unsigned kept = 0;
  OPCERT_UNROLL
  for (int k = 0; k < run.width; ++k) {
    kept |= first + k * step >= lowest && first + k * step <= highest ? 1U << k : 0;
  }
  kept &= run.mask;
  run.store(kept != 0 ? run.load(1, kept) : Bits128{});
}

// False if the positions or the offsets need more than 32 bits.
bool extend_by_rows(const Call& call, const Extension& plan, const View& out, const View& x,
                    const void* constant) {
  if (x.numel() == 0 || !fits_32_bits(x) || !fits_32_bits(out)) return false;
  const int size = size_of(x.dtype);
  Loop loop{.data = {out.data, x.data}, .sizes = {size, size}, .operands = 2};
  Margins margins{.beyond = plan.beyond};
  bool inner_is_whole = false;
  for (int d = plan.rank - 1; d >= 0; --d) {
    const Extension::Dim& dim = plan.dims[d];
    if (std::abs(dim.before) + dim.extent + dim.source_extent > INT32_MAX / 2) return false;
    const bool is_whole = dim.before == 0 && dim.extent == dim.source_extent;
    if (is_whole && dim.extent == 1) continue;
    if (is_whole && inner_is_whole && dim.stride == loop.strides[0].back() * loop.shape.back() &&
        dim.source_stride == loop.strides[1].back() * loop.shape.back()) {
      loop.shape.back() *= dim.extent;
      margins.source_extents[loop.rank() - 1] = static_cast<int>(loop.shape.back());
      continue;
    }
    margins.before[loop.rank()] = static_cast<int>(dim.before);
    margins.source_extents[loop.rank()] = static_cast<int>(dim.source_extent);
    loop.shape.push_back(dim.extent);
    loop.strides[0].push_back(dim.stride);
    loop.strides[1].push_back(dim.source_stride);
    inner_is_whole = is_whole;
  }
  if (loop.rank() == 0) return false;
  call.note_path(extend_rows_path);
  const Tiling tiling = Tiling::rows_of(loop);
  visit_size(size, [&]<class T>(Tag<T>) {
    enqueue(call, extend_rows<T>, threads_for(tiling.total), tiling, margins,
            static_cast<const T*>(constant));
  });
  return true;
}

void extend(const Call& call, const View& x, const Dims& shape, const Dims& before, Beyond beyond) {
  const View out = call.result(x.dtype, shape);
  if (out.numel() == 0) return;
  Extension plan{.rank = shape.size(), .beyond = beyond, .count = out.numel()};
  for (int dim = 0; dim < shape.size(); ++dim) {
    plan.dims[dim] = {shape[dim], out.strides[dim], x.shape[dim], x.strides[dim], before[dim]};
  }
  const void* constant = x.data;  // never read
  if (beyond == Beyond::constant)
    constant = constant_tensor(call, call.attr("value"), x.dtype).data;
  if (extend_by_rows(call, plan, out, x, constant)) return;
  call.note_path(extend_path);
  visit_size(x.dtype, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    enqueue(call, extend_kernel<T>, threads_for(plan.count), plan, reinterpret_cast<T*>(out.data),
            reinterpret_cast<const T*>(x.data), static_cast<const T*>(constant));
  });
}

std::span<const std::int64_t> list_of(const Call& call, const char* name) {
  const auto list = call.integers(name);
  if (!list) throw Refused(std::string(name) + " is missing");
  return *list;
}

void flip(const Call& call) {
  const View x = call.tensor(0);
  View source = with_a_dim(x);
  Dims times = Dims::filled(source.rank(), 0);
  for (const std::int64_t dim : list_of(call, "dims")) {
    const int axis = wrap_dim(dim, source.rank());
    if (++times[axis] > 1) throw Refused("dim " + std::to_string(axis) + " is given twice");
    if (x.numel() == 0) continue;
    source.data = source.sliced(axis, source.shape[axis] - 1, 1).data;
    source.strides[axis] = -source.strides[axis];
  }
  const Transfer transfer{with_a_dim(call.result(x.dtype, x.shape)), source};
  copy_views(call, {&transfer, 1});
}

void triangle(const Call& call, std::int64_t lowest, std::int64_t highest) {
  const View x = call.tensor(0);
  if (x.rank() < 2) throw Refused("the input has fewer than 2 dims");
  const View out = call.result(x.dtype, x.shape);
  if (out.numel() == 0) return;
  check_aliasing(out, x);
  Dims diagonal = Dims::filled(x.rank(), 0);
  diagonal[x.rank() - 2] = -1;
  diagonal[x.rank() - 1] = 1;
  // A Loop would turn a dim that `out` has flipped, and the diagonals with it.
  if (std::ranges::min(out.strides) >= 0) {
    const Loop loop = Loop::over(std::array{out, x, View{nullptr, x.dtype, x.shape, diagonal}});
    if (loop.fits_32_bits()) {
      call.note_path(triangle_rows_path);
      const Tiling tiling = Tiling::rows_of(loop);
      const auto narrow = [](std::int64_t limit) {
        return static_cast<int>(std::clamp<std::int64_t>(limit, INT32_MIN, INT32_MAX));
      };
      return visit_size(x.dtype, [&]<class T>(Tag<T>) {
        enqueue(call, triangle_rows<T>, threads_for(tiling.total), tiling, narrow(lowest),
                narrow(highest));
      });
    }
  }
  const auto indexer = row_major_indexer<3>(x.shape, {out.strides, x.strides, diagonal});
  call.note_path(triangle_path);
  visit_size(x.dtype, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    enqueue(call, triangle_kernel<T>, threads_for(x.numel()), indexer, x.numel(),
            reinterpret_cast<T*>(out.data), reinterpret_cast<const T*>(x.data), lowest, highest);
  });
}

void tril(const Call& call) { triangle(call, INT64_MIN, call.integer("diagonal", 0)); }
void triu(const Call& call) { triangle(call, call.integer("diagonal", 0), INT64_MAX); }

void tile(const Call& call) {
  const auto counts = list_of(call, "dims");
  View x = call.tensor(0);
  while (x.rank() < static_cast<int>(counts.size())) x = x.unsqueezed(0);
  Dims shape = x.shape;
  double size = std::max(static_cast<double>(x.numel()), 1.0);
  int dim = x.rank() - static_cast<int>(counts.size());
  for (const std::int64_t count : counts) {
    if (count < 0) throw Refused("a count is negative");
    size *= std::max(static_cast<double>(count), 1.0);
    if (size > most_elements) throw Refused("the result is too large");
    shape[dim++] *= count;
  }
  extend(call, x, shape, Dims::filled(x.rank(), 0), Beyond::repetition);
}

Beyond pad_mode(const Call& call) {
  const opcert_value& attr = call.attr("mode");
  const std::string_view mode = attr.kind == OPCERT_VALUE_TEXT ? attr.text : "constant";
  if (mode == "constant") return Beyond::constant;
  if (call.attr("value").real != 0) throw Refused("only constant padding takes a value");
  if (mode == "reflect") return Beyond::reflection;
  if (mode == "replicate") return Beyond::edge;
  if (mode == "circular") throw Unsupported("there is no circular padding");
  throw Refused("there is no mode " + std::string(mode));
}

void pad(const Call& call) {
  const View x = call.tensor(0);
  const auto widths = list_of(call, "pad");
  const Beyond beyond = pad_mode(call);
  if (widths.size() % 2 != 0 || static_cast<int>(widths.size() / 2) > x.rank()) {
    throw Refused("pad must have two widths for each of the last dims");
  }
  if (call.given("value")) check_constant(call.attr("value"), x.dtype);
  Dims shape = x.shape;
  Dims starts = Dims::filled(x.rank(), 0);
  double size = std::max(static_cast<double>(x.numel()), 1.0);
  for (std::size_t i = 0; i < widths.size(); i += 2) {
    const int dim = x.rank() - 1 - static_cast<int>(i / 2);
    const std::int64_t extent = x.shape[dim];
    const std::int64_t before = widths[i];
    const std::int64_t after = widths[i + 1];
    const double reach =
        std::abs(static_cast<double>(before)) + std::abs(static_cast<double>(after));
    size *= 1 + reach / std::max(static_cast<double>(extent), 1.0);
    if (size > most_elements) throw Refused("the widths are too large");
    shape[dim] += before + after;
    starts[dim] = before;
    if (shape[dim] < 0 || (beyond == Beyond::constant && std::min(before, after) < -extent)) {
      throw Refused("more is cropped than there is");
    }
    if (beyond != Beyond::constant && extent == 0) throw Refused("an empty dim has no edge");
    if (beyond == Beyond::reflection && std::max(before, after) >= extent) {
      throw Refused("a reflection must be narrower than its dim");
    }
  }
  extend(call, x, shape, starts, beyond);
}

}  // namespace

Family remap_family() {
  return {{{"flip", flip}, {"tril", tril}, {"triu", triu}, {"tile", tile}, {"pad", pad}},
          {extend_path, triangle_path, extend_rows_path, triangle_rows_path}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
