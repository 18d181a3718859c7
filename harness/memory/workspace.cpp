#include <opcert/harness/memory/workspace.h>

#include <opcert/harness/support/thread_pool.h>

#include <bit>
#include <cstring>
#include <numeric>
#include <utility>

namespace opcert::detail {
namespace {

constexpr std::int64_t arena_margin = 16 * kib;
constexpr std::int64_t largest_kept = 128 * mib;
constexpr std::int64_t most_idle_bytes = 384 * mib;
constexpr std::size_t most_idle_mappings = 96;
// On a GPU the least mapping is 2 MiB, and making one takes as long as dozens of cases.
constexpr std::int64_t most_idle_device_bytes = 768 * mib;
// Downloading this much that nobody needs costs less than another transfer.
constexpr std::int64_t bridged_gap = 128 * kib;

bool has_own_mapping(const BlockPlan& plan) {
  return plan.placement.edge != Placement::Edge::none || !plan.touched.empty();
}

std::int64_t base_alignment(const BlockPlan& plan) {
  const bool at_edge = plan.placement.edge != Placement::Edge::none;
  const std::int64_t least = at_edge ? size_of(plan.dtype) : least_band;
  return plan.alignment == 1 ? least : std::lcm(least, plan.alignment);
}

void put(Block& block, const Mapping& mapping, std::int64_t base) {
  block.mapping = &mapping;
  block.device = mapping.device + base;
  block.image = mapping.image + base;
}

// The offset in a mapping at or after `offset` whose address has that alignment.
std::int64_t aligned(const Mapping& mapping, std::int64_t offset, std::int64_t alignment) {
  const std::int64_t origin = address_of(mapping.device);
  return round_up(origin + offset, alignment) - origin;
}

}  // namespace

// One half of the room fills while the other is emptied.
void Workspace::Relay::download(Runtime& runtime, std::byte* image, const std::byte* device,
                                std::int64_t size, Stream stream) const {
  if (room == nullptr || size <= bytes / 4) return runtime.download(image, device, size, stream);
  const std::int64_t step = bytes / 2;
  const auto half = [&](std::int64_t begin) { return room + begin % bytes; };
  const auto fetch = [&](std::int64_t begin) {
    if (begin < size)
      runtime.download(half(begin), device + begin, std::min(step, size - begin), stream);
  };
  fetch(0);
  for (std::int64_t begin = 0; begin < size; begin += step) {
    runtime.wait(stream);
    fetch(begin + step);
    const std::int64_t length = std::min(step, size - begin);
    for_each_piece(pool, length, 2 * mib, length, [&](std::int64_t at, std::int64_t count) {
      std::memcpy(image + begin + at, half(begin) + at, count);
    });
  }
}

std::int64_t Workspace::arena_bytes(const BlockPlan& plan) {
  if (has_own_mapping(plan)) return 0;
  const std::int64_t alignment = base_alignment(plan);
  return round_up(plan.band, alignment) + round_up(plan.bytes + plan.band, alignment);
}

Mapping& Workspace::acquire(std::int64_t bytes) {
  const bool reusable = bytes <= largest_kept;
  if (reusable) bytes = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(bytes));
  bytes = round_up(bytes, runtime_.granule());
  for (auto it = idle_.end(); it != idle_.begin();) {
    if ((--it)->mapping->size != bytes) continue;
    in_use_.push_back({std::move(it->mapping), true});
    idle_.erase(it);
    return *in_use_.back().mapping;
  }
  std::unique_ptr<Mapping> mapping = runtime_.reserve(bytes, false);
  mapping->commit(0, bytes);
  return *in_use_.emplace_back(Held{std::move(mapping), reusable}).mapping;
}

Workspace::Held& Workspace::holder_of(const Block& block) {
  return *std::ranges::find(in_use_, block.mapping, [](Held& held) { return held.mapping.get(); });
}

void Workspace::open_arena(std::int64_t bytes) {
  arena_ = bytes == 0 ? nullptr : &acquire(bytes + 2 * arena_margin);
  arena_used_ = arena_margin;
}

void Workspace::close_arena(bool widen) {
  const auto in_arena = [&](const Block& block) { return block.mapping == arena_; };
  const auto first = std::ranges::find_if(blocks_, in_arena);
  if (widen && first != blocks_.end()) {
    first->guarded.begin = arena_->device - first->device;
    Block& last = *std::find_if(blocks_.rbegin(), blocks_.rend(), in_arena);
    last.guarded.end += std::min(arena_->size - arena_used_, batch_bytes);
    holder_of(last).used = {0, last.device - arena_->device + last.guarded.end};
  }
  arena_ = nullptr;
}

void Workspace::place_in_arena(Block& block) {
  const BlockPlan& plan = *block.plan;
  const std::int64_t alignment = base_alignment(plan);
  const std::int64_t bytes = arena_bytes(plan);
  if (arena_ == nullptr || aligned(*arena_, arena_used_, alignment) + bytes > arena_->size) {
    open_arena(std::max(bytes + alignment, mib));
  }
  const std::int64_t start = aligned(*arena_, arena_used_, alignment);
  const std::int64_t before = round_up(plan.band, alignment);
  put(block, *arena_, start + before);
  block.guarded = {-before, bytes - before};
  arena_used_ = start + bytes;
}

void Workspace::place_alone(Block& block) {
  const BlockPlan& plan = *block.plan;
  const std::int64_t alignment = base_alignment(plan);
  const std::int64_t granule = runtime_.granule();
  const std::int64_t band = std::max(plan.band, 4 * kib);
  const std::int64_t slack =
      plan.placement.edge == Placement::Edge::none ? band : plan.placement.slack;
  const std::int64_t bytes = plan.bytes + slack + alignment + band;
  const bool sparse = !plan.touched.empty();
  if (sparse) in_use_.push_back({runtime_.reserve(round_up(bytes, granule), false), false});
  Mapping& mapping = sparse ? *in_use_.back().mapping : acquire(bytes);

  std::int64_t base = 0;
  if (plan.placement.edge == Placement::Edge::end) {
    base = aligned(mapping, mapping.size - slack - plan.bytes - (alignment - 1), alignment);
    block.guarded = {-band, mapping.size - base};
  } else {
    base = aligned(mapping, slack, alignment);
    block.guarded = {-base, plan.bytes + band};
  }
  put(block, mapping, base);
  if (!sparse) return;

  const auto map = [&](const Extent& extent) {
    const Extent pages{round_down(base + extent.begin, granule) - base,
                       round_up(base + extent.end, granule) - base};
    if (block.pieces.empty() || pages.begin > block.pieces.back().end) {
      block.pieces.push_back(pages);
    }
    block.pieces.back().end = std::max(block.pieces.back().end, pages.end);
  };
  map({block.guarded.begin, 0});
  for (const Extent& extent : plan.touched) map(extent);
  map({plan.bytes, block.guarded.end});
  for (const Extent& piece : block.pieces) {
    if (piece.size() > 0) mapping.commit(base + piece.begin, piece.size());
  }
}

int Workspace::add(const BlockPlan& plan) {
  Block block{.plan = &plan};
  if (has_own_mapping(plan)) {
    place_alone(block);
  } else {
    place_in_arena(block);
  }
  // The blocks of one mapping come in rising order.
  Extent& used = holder_of(block).used;
  const std::int64_t base = block.device - block.mapping->device;
  if (used.size() == 0) used.begin = round_down(base + block.guarded.begin, least_band);
  used.end = base + block.guarded.end;
  blocks_.push_back(std::move(block));
  return size() - 1;
}

void Workspace::publish() {
  if (own_ == nullptr) return;
  for (; published_ < blocks_.size(); ++published_) {
    Block& block = blocks_[published_];
    block.handle = own_->copy_of(block.image + block.guarded.begin, block.guarded.size());
  }
}

void Workspace::read_back(Stream stream, const Relay& relay) {
  if (own_ != nullptr) {
    for (const Block& block : blocks_) {
      if (!block.handle) continue;
      own_->read(block.handle.get(), block.image + block.guarded.begin, block.guarded.size());
    }
  }
  if (runtime_.is_host()) return;

  // What is yet to be downloaded of a mapping, counted from a block in it.
  struct Pending {
    const Block* from = nullptr;
    Extent extent;
  };
  const auto flush = [&](const Pending& it) {
    const std::int64_t bytes = it.extent.size();
    if (bytes == 0) return;
    std::byte* image = it.from->image + it.extent.begin;
    const std::byte* device = it.from->device + it.extent.begin;
    relay.download(runtime_, image, device, bytes, stream);
  };
  Pending pending;
  const auto want = [&](const Block& block, std::int64_t begin, std::int64_t end) {
    if (has_own_mapping(*block.plan)) return flush({&block, {begin, end}});
    if (pending.from != nullptr && pending.from->mapping == block.mapping) {
      const std::int64_t base = block.device - pending.from->device;
      if (base + begin <= pending.extent.end + bridged_gap) {
        pending.extent.end = base + end;
        return;
      }
    }
    flush(std::exchange(pending, {&block, {begin, end}}));
  };
  for (const Block& block : blocks_) {
    if (block.plan->wanted) {
      for (const Extent& extent : block.mapped()) want(block, extent.begin, extent.end);
    } else {
      want(block, block.guarded.begin, block.plan->hull.begin);
      want(block, block.plan->hull.end, block.guarded.end);
    }
  }
  flush(pending);
  runtime_.wait(stream);
}

std::int64_t Workspace::packed_bytes() const {
  const auto is_sparse = [](const Block& block) { return !block.pieces.empty(); };
  if (runtime_.is_host() || std::ranges::any_of(blocks_, is_sparse)) return 0;
  std::int64_t bytes = 0;
  for (const Held& held : in_use_) bytes += round_up(held.used.size(), least_band);
  return bytes;
}

void Workspace::move_images(std::byte* room) {
  for (Held& held : in_use_) {
    held.image = room;
    room += round_up(held.used.size(), least_band);
  }
  for (Block& block : blocks_) {
    const Held& held = holder_of(block);
    block.image = held.image + (block.device - block.mapping->device - held.used.begin);
  }
}

std::optional<Workspace::Caught> Workspace::take_trap() {
  std::optional<Caught> worst;
  if (!runtime_.is_host()) return worst;
  for (const Held& held : in_use_) {
    const std::optional<Trap> trap = held.mapping->take_trap();
    if (trap && (!worst || (trap->write && !worst->trap.write))) {
      worst = Caught{*trap, held.mapping.get()};
    }
  }
  return worst;
}

void Workspace::clear() {
  blocks_.clear();
  published_ = 0;
  arena_ = nullptr;
  // In reverse, so that the next case like this one gets the same addresses, as it would from a
  // caching allocator: a kernel that remembers something by pointer then shows it.
  for (; !in_use_.empty(); in_use_.pop_back()) {
    Held& held = in_use_.back();
    if (held.reusable && held.mapping->intact()) idle_.push_back(std::move(held));
  }
  std::size_t kept = 0;
  for (std::int64_t bytes = 0; kept < std::min(idle_.size(), most_idle_mappings); ++kept) {
    bytes += idle_[idle_.size() - 1 - kept].mapping->size;
    if (bytes > (runtime_.is_host() ? most_idle_bytes : most_idle_device_bytes)) break;
  }
  idle_.erase(idle_.begin(), idle_.end() - static_cast<std::ptrdiff_t>(kept));
}

}  // namespace opcert::detail
