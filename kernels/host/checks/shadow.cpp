#include <opcert/kernels/host/checks/shadow.h>

namespace opcert::host {
namespace {

// Enough for seven million elements.
constexpr std::size_t most_cell_bytes = std::size_t{256} << 20U;

}  // namespace

void Shadow::begin_launch() {
  stack_ = host_stack();
  heap_ = host_heap();
}

void Shadow::clear() {
  cache_.fill(nullptr);
  pages_ = decltype(pages_)();
  memory_.release();
  cell_bytes_ = 0;
}

Page& Shadow::find(std::uintptr_t number) {
  if (const auto found = pages_.find(number); found != pages_.end()) return found->second;
  const Page page = classify(number);
  if (cell_bytes_ > most_cell_bytes && page.space != Space::shared) return untracked_ = page;
  return pages_[number] = page;
}

Page Shadow::classify(std::uintptr_t number) {
  const std::uintptr_t address = number << Page::bits;
  if (SharedVariable* variable = shared_.at(address)) {
    shared_.note_use(*variable);
    return {number, Space::shared, variable->usable(), variable->name};
  }
  if (const std::optional<Range> usable = allocation_at(address)) {
    return {number, Space::global, *usable};
  }
  if (stack_.has(address)) return {number, Space::host_stack};
  return {number, heap_.has(address) ? Space::host_heap : Space::global};
}

bool Shadow::refine(Page& page, int cell_bits) {
  if (&page == &untracked_) return false;
  const std::size_t count = std::size_t{1} << (Page::bits - cell_bits);
  cell_bytes_ += count * sizeof(Cell);
  auto* const cells = static_cast<Cell*>(memory_.allocate(count * sizeof(Cell), alignof(Cell)));
  for (std::size_t i = 0; i < count; ++i) {
    std::construct_at(
        cells + i, page.cells == nullptr ? Cell() : page.cells[i >> (page.cell_bits - cell_bits)]);
  }
  page.cells = cells;
  page.cell_bits = cell_bits;
  return true;
}

}  // namespace opcert::host
