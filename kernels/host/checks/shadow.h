// For each piece of memory that a launch has touched: what it is, and who has read and written it.
#pragma once

#include <opcert/kernels/host/checks/ordering.h>
#include <opcert/kernels/host/checks/source_line.h>
#include <opcert/kernels/host/shared_memory.h>

#include <memory_resource>
#include <span>
#include <unordered_map>

namespace opcert::host {

enum class Manner : std::uint8_t { plain, atomic, volatile_access, async_copy };

struct Access {
  Time time = 0;  // 0 for none
  Site site = 0;
  std::uint16_t thread = 0;
  Manner manner = Manner::plain;
  bool changed = false;  // a write, of another value than was there
};

struct Cell {
  Access write;
  // The earliest that no later read is known to follow, and the latest. The first may instead be
  // the plain store that an atomic has replaced, which counts as `changed`.
  std::array<Access, 2> reads;
};

enum class Space : std::uint8_t { global, shared, host_stack, host_heap };

// 256 bytes. Its cells are as wide as the narrowest access so far.
struct Page {
  static constexpr int bits = 8;

  std::uintptr_t number = 0;
  Space space = Space::global;
  Range usable{0, UINTPTR_MAX};
  const char* variable = nullptr;  // the name of a static shared one
  int cell_bits = 0;
  Cell* cells = nullptr;
};

class Shadow {
 public:
  explicit Shadow(SharedMemory& shared) : shared_(shared) {}

  void begin_launch();
  void clear();

  Page& page_at(std::uintptr_t address) {
    const std::uintptr_t number = address >> Page::bits;
    Page*& cached = cache_[(number * 0x9E3779B97F4A7C15U) >> (64 - cache_bits)];
    if (cached == nullptr || cached->number != number) cached = &find(number);
    return *cached;
  }

  // Of a range within the page. None if the launch has touched too much global memory to keep more.
  std::span<Cell> cells(Page& page, Range range) {
    const int wanted = __builtin_ctzl(range.begin | range.end | 16U);
    if ((page.cells == nullptr || page.cell_bits > wanted) && !refine(page, wanted)) return {};
    const std::size_t first = range.begin & ((1U << Page::bits) - 1);
    return {page.cells + (first >> page.cell_bits), range.size() >> page.cell_bits};
  }

 private:
  static constexpr int cache_bits = 12;

  Page& find(std::uintptr_t number);
  Page classify(std::uintptr_t number);
  bool refine(Page& page, int cell_bits);

  SharedMemory& shared_;
  Range stack_;
  Range heap_;
  std::array<Page*, std::size_t{1} << cache_bits> cache_{};
  std::unordered_map<std::uintptr_t, Page> pages_;
  Page untracked_;
  std::size_t cell_bytes_ = 0;
  std::vector<std::byte> first_cells_ = std::vector<std::byte>(std::size_t{4} << 20U);
  std::pmr::monotonic_buffer_resource memory_{first_cells_.data(), first_cells_.size()};
};

}  // namespace opcert::host
