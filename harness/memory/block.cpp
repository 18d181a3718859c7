#include <opcert/harness/memory/block.h>

#include <opcert/harness/device/machine.h>
#include <opcert/harness/support/thread_pool.h>
#include <opcert/specs/strfmt.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

namespace opcert::detail {
namespace {

constexpr std::int64_t widest_band = 256 * kib;
constexpr std::int64_t least_sparse_bytes = 64 * mib;
constexpr std::size_t most_pieces = 8192;  // each is a mapping, of which a process has few

// Calls visit with the size as a constant, which turns each memcpy into a single move.
template <class Visit>
void with_size(int size, Visit visit) {
  switch (size) {
    case 1: return visit(std::integral_constant<std::int64_t, 1>());
    case 2: return visit(std::integral_constant<std::int64_t, 2>());
    case 4: return visit(std::integral_constant<std::int64_t, 4>());
    case 8: return visit(std::integral_constant<std::int64_t, 8>());
    default: return visit(std::integral_constant<std::int64_t, 16>());
  }
}

// Adds the bytes of a view as extents, bridging gaps of up to `gap`. False if there are too many.
bool add_touched(const Layout& view, std::int64_t size, std::int64_t gap,
                 std::vector<Extent>& extents) {
  if (view.numel() == 0) return true;
  Layout starts = in_memory_order(view);
  std::int64_t length = size;
  while (starts.rank() > 0 && starts.strides.back() * size <= length + gap) {
    length += (starts.shape.back() - 1) * starts.strides.back() * size;
    starts.shape.erase(starts.rank() - 1);
    starts.strides.erase(starts.strides.size() - 1);
  }
  if (starts.numel() + extents.size() > most_pieces) return false;
  for (std::int64_t i = 0; i < starts.numel(); ++i) {
    const std::int64_t begin = starts.address(unravel(i, starts.shape)) * size;
    extents.push_back({begin, begin + length});
  }
  return true;
}

}  // namespace

BlockPlan::BlockPlan(const StorageSpec& storage, const Poison& fill)
    : dtype(storage.dtype), placement(storage.placement), poison(fill) {
  const double needed =
      static_cast<double>(storage.size) * size_of(dtype) + static_cast<double>(placement.slack);
  if (needed > most_block_bytes) {
    throw NoRoom(strfmt("a storage spans {}, past the limit of {}", bytes_text(needed),
                        bytes_text(most_block_bytes)));
  }
  bytes = storage.size * size_of(dtype);
}

void BlockPlan::add_view(const Layout& layout) {
  const std::int64_t size = size_of(dtype);
  solid = ++views == 1 && layout.is_dense();
  if (layout.numel() == 0) return;
  const Extent span{layout.span_begin() * size, layout.span_end() * size};
  hull = hull.size() == 0 ? span
                          : Extent{std::min(hull.begin, span.begin), std::max(hull.end, span.end)};
  // One step too many in any dim should land in the band.
  for (int dim = 0; dim < layout.rank(); ++dim) {
    if (layout.shape[dim] == 1) continue;
    const std::int64_t step = std::min(std::abs(layout.strides[dim]) * size, widest_band);
    band = std::max(band, round_up(step, least_band));
  }
}

void BlockPlan::thin_out(std::span<const Layout* const> layouts, std::int64_t granule) {
  if (bytes < least_sparse_bytes) return;
  // Libraries ask the driver about a storage's base, so that is always mapped.
  std::vector<Extent> extents{{0, size_of(dtype)}};
  for (const Layout* layout : layouts) {
    if (!add_touched(*layout, size_of(dtype), granule, extents)) return;
  }
  std::ranges::sort(extents, {}, &Extent::begin);
  touched = std::move(extents);
  if (footprint(granule) > bytes / 2) touched.clear();
}

std::int64_t BlockPlan::footprint(std::int64_t granule) const {
  if (touched.empty()) return bytes + 2 * band + placement.slack;
  std::int64_t total = 0;
  for (const Extent& extent : touched) total += round_up(extent.size(), granule) + granule;
  return total;
}

std::string describe(const Stray& stray, std::string_view verb, std::string_view name) {
  const auto count = [](std::int64_t n) { return strfmt("{} byte{}", n, n == 1 ? "" : "s"); };
  const std::string what =
      stray.bytes == 0 ? std::string(verb) : strfmt("{} {}", verb, count(stray.bytes));
  if (stray.side == Stray::Side::gap) {
    return strfmt("{} in a gap of {}, {} into its storage", what, name, count(stray.distance));
  }
  const char* side = stray.side == Stray::Side::before ? "before the start" : "past the end";
  if (stray.distance == 0) return strfmt("{} {} of {}", what, side, name);
  return strfmt("{} {} of {}, {} away", what, side, name, count(stray.distance));
}

opcert_tensor Block::view(Layout& layout, DLDevice where) const {
  const DTypeInfo& type = info(plan->dtype);
  opcert_tensor tensor{};
  tensor.dl.data = handle ? handle.get() : device;
  tensor.dl.device = handle ? DLDevice{kDLExtDev, 0} : where;
  tensor.dl.ndim = layout.rank();
  tensor.dl.dtype = to_dlpack(plan->dtype);
  tensor.dl.shape = layout.shape.data();
  tensor.dl.strides = layout.strides.data();
  tensor.dl.byte_offset = layout.offset * type.size - (handle ? guarded.begin : 0);
  tensor.storage_bytes = handle ? guarded.size() : plan->bytes;
  return tensor;
}

Array Block::gather(const Layout& layout, std::int64_t begin, std::int64_t count) const {
  Array values(plan->dtype, count);
  detail::gather(image, layout, size_of(plan->dtype), begin, count, values.data());
  return values;
}

void Block::erase(const Layout& layout, ThreadPool* pool) const {
  if (plan->solid || layout.numel() == 0) return;
  const Layout walk = in_memory_order(layout);
  const std::int64_t total = walk.numel();
  const auto erase_piece = [&](std::int64_t begin, std::int64_t count) {
    const Poison poison = plan->poison;
    with_size(size_of(plan->dtype), [&](auto size) {
      for_each_run(walk, begin, count, [&](auto address, auto stride, auto length) {
        std::byte* first = image + address * size;
        if (stride == 1) return poison.fill(first, length * size);
        for (std::int64_t i = 0; i < length; ++i) {
          std::memcpy(first + i * stride * size, poison.data(), size);
        }
      });
    });
  };
  constexpr std::int64_t piece = std::int64_t{1} << 20;
  if (total <= piece || walk.overlaps_itself()) return erase_piece(0, total);
  for_each_piece(pool, total, piece, total, erase_piece);
}

Stray Block::locate(std::int64_t byte) const {
  const std::int64_t size = size_of(plan->dtype);
  const Extent& hull = plan->hull;
  // The first and last elements of a band count as outside: the access may not have ended there.
  const bool outside = byte < size - plan->band || byte >= plan->bytes + plan->band - size;
  if (byte >= hull.end) return {Stray::Side::after, byte - hull.end, 0, outside};
  if (byte >= hull.begin) return {Stray::Side::gap, byte, 0, false};
  return {Stray::Side::before, std::max<std::int64_t>(hull.begin - byte - size, 0), 0, outside};
}

std::optional<Stray> Block::damage(ThreadPool* pool) const {
  const std::int64_t size = size_of(plan->dtype);
  std::optional<Stray> nearest;
  std::array<std::int64_t, 3> changed{};  // by side
  bool leaves_band = false;
  const auto is_intact = [&](std::int64_t begin, std::int64_t bytes) {
    std::atomic<bool> intact = true;
    for_each_piece(pool, bytes, mib, bytes / 64, [&](std::int64_t at, std::int64_t count) {
      if (intact && !plan->poison.fills(image + begin + at, count)) intact = false;
    });
    return intact.load();
  };
  const auto scan = [&](std::int64_t begin, std::int64_t end) {
    if (end - begin > 4 * mib && is_intact(begin, end - begin)) return;
    for (; begin < end; begin += 64 * kib) {
      const std::int64_t stop = std::min(end, begin + 64 * kib);
      if (plan->poison.fills(image + begin, stop - begin)) continue;
      for (std::int64_t byte = begin; byte < stop; byte += size) {
        if (std::memcmp(image + byte, plan->poison.data(), size) == 0) continue;
        const Stray stray = locate(byte);
        changed[static_cast<int>(stray.side)] += size;
        leaves_band = leaves_band || stray.leaves_band;
        if (!nearest || stray.remoteness() < nearest->remoteness()) nearest = stray;
      }
    }
  };
  const Extent skipped = plan->solid ? plan->hull : Extent{};
  for (const Extent& extent : mapped()) {
    scan(extent.begin, std::min(extent.end, skipped.begin));
    scan(std::max(extent.begin, skipped.end), extent.end);
  }
  if (nearest) {
    nearest->bytes = changed[static_cast<int>(nearest->side)];
    nearest->leaves_band = leaves_band;
  }
  return nearest;
}

void gather(const std::byte* base, const Layout& layout, int element_size, std::int64_t begin,
            std::int64_t count, std::byte* target) {
  with_size(element_size, [&](auto size) {
    for_each_run(layout, begin, count, [&](auto address, auto stride, auto length) {
      const std::byte* first = base + address * size;
      std::byte* next = target;
      target += length * size;
      if (stride == 1) {
        std::memcpy(next, first, length * size);
        return;
      }
      for (std::int64_t i = 0; i < length; ++i) {
        std::memcpy(next + i * size, first + i * stride * size, size);
      }
    });
  });
}

Layout in_memory_order(const Layout& layout) {
  Layout ordered{.offset = layout.span_begin()};
  for (const std::int64_t dim : layout.memory_order()) {
    if (layout.shape[dim] == 1 || (layout.strides[dim] == 0 && layout.shape[dim] > 0)) continue;
    ordered.shape.push_back(layout.shape[dim]);
    ordered.strides.push_back(std::abs(layout.strides[dim]));
  }
  return ordered;
}

}  // namespace opcert::detail
