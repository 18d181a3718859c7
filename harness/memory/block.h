// One storage between its guard bands: what it needs, where it lies, and what has damaged it.
#pragma once

#include <opcert/harness/device/runtime.h>
#include <opcert/harness/memory/poison.h>
#include <opcert/specs/case.h>

#include <span>
#include <vector>

namespace opcert::detail {

class ThreadPool;

// Bytes [begin, end), counted from a storage's base.
struct Extent {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
};

// Sums of a few sizes up to this cannot overflow, and no machine has the addresses for more.
inline constexpr std::int64_t most_block_bytes = std::int64_t{1} << 46;
inline constexpr std::int64_t least_band = 256;

struct BlockPlan {
  // Throws NoRoom for an absurd size.
  BlockPlan(const StorageSpec& storage, const Poison& fill);

  void add_view(const Layout& layout);
  // Where the views touch little of a large storage, keeps to the pages that they touch.
  void thin_out(std::span<const Layout* const> layouts, std::int64_t granule);
  // The memory that it takes, roughly.
  std::int64_t footprint(std::int64_t granule) const;

  DType dtype;
  std::int64_t bytes;
  Placement placement;
  std::int64_t alignment = 1;  // the least that the base must have
  Poison poison;
  std::int64_t band = least_band;
  int views = 0;
  Extent hull;                  // of the views
  bool solid = false;           // its one view has no gaps, so only what lies around is checked
  bool wanted = true;           // false if what the hull holds need not be read back
  std::vector<Extent> touched;  // in order; empty unless the storage is sparse
};

// Where a stray access lies, seen from a block's views.
struct Stray {
  enum class Side : std::uint8_t { before, gap, after };
  Side side = Side::after;
  std::int64_t distance = 0;  // bytes between it and the views; in a gap, from the storage's base
  std::int64_t bytes = 0;     // how many were changed; 0 if not known
  bool leaves_band = false;   // it may have gone on into other memory

  std::int64_t remoteness() const { return side == Side::gap ? 0 : distance; }
};

// "wrote 4 bytes past the end of out, 64 bytes away"
std::string describe(const Stray& stray, std::string_view verb, std::string_view name);

struct Block {
  const BlockPlan* plan = nullptr;
  std::byte* device = nullptr;  // the storage's base
  std::byte* image = nullptr;   // the same in host memory
  Extent guarded;               // the storage and its bands
  std::vector<Extent> pieces;   // the mapped parts of `guarded`, if the storage is sparse
  const Mapping* mapping = nullptr;
  std::shared_ptr<void> handle;  // with a backend's own memory, which holds all of `guarded`

  std::span<const Extent> mapped() const {
    return pieces.empty() ? std::span(&guarded, 1) : std::span(pieces);
  }

  // The view as a backend gets it. It points into `layout`.
  opcert_tensor view(Layout& layout, DLDevice where) const;

  // The rest looks at the image.
  Array gather(const Layout& layout, std::int64_t begin, std::int64_t count) const;
  // Turns a view's elements back into poison, so that only what was never to be written is left.
  void erase(const Layout& layout, ThreadPool* pool = nullptr) const;
  // What is not poison, once every view is erased.
  std::optional<Stray> damage(ThreadPool* pool = nullptr) const;
  Stray locate(std::int64_t byte) const;
};

// Copies logical elements [begin, begin + count) of a view at `base` to `target`, densely.
void gather(const std::byte* base, const Layout& layout, int element_size, std::int64_t begin,
            std::int64_t count, std::byte* target);

// The same elements with rising addresses where that can be: for walks whose order is free.
Layout in_memory_order(const Layout& layout);

}  // namespace opcert::detail
