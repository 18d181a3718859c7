// NumPy's allocator during a kernel's call: new arrays hold poison, and have a guard band behind.
#include <opcert/harness/python/api.h>

#include <array>
#include <cstdlib>
#include <mutex>
#include <unordered_map>
#include <utility>

namespace opcert::python {
namespace {

class GuardedBlocks {
 public:
  void begin(std::int32_t poison) {
    const std::scoped_lock lock(mutex_);
    poison_ = poison;
  }

  std::int64_t end() {
    const std::scoped_lock lock(mutex_);
    for (const auto& [block, band] : bands_) check(block, band);
    bands_.clear();
    return std::exchange(overrun_, 0);
  }

  // `block` has `band_bytes` more than `size`.
  void* guard(void* block, std::size_t size, bool poisoned) {
    if (block == nullptr) return nullptr;
    const std::scoped_lock lock(mutex_);
    // Neighbours' bands differ, or a copy that overruns both of its arrays would leave no trace.
    const Band band{static_cast<std::int64_t>(size), (0xB1 + count_++ % 7) * 0x0101};
    if (poisoned) opcert_py_poison(block, band.begin, poison_);
    opcert_py_poison(static_cast<char*>(block) + size, band_bytes, band.word);
    bands_[block] = band;
    return block;
  }

  void release(void* block) {
    const std::scoped_lock lock(mutex_);
    if (const auto entry = bands_.extract(block)) check(block, entry.mapped());
  }

  static constexpr std::size_t band_bytes = 16384;

 private:
  struct Band {
    std::int64_t begin;
    std::int32_t word;
  };

  void check(const void* block, const Band& band) {
    overrun_ +=
        opcert_py_changed(static_cast<const char*>(block) + band.begin, band_bytes, band.word);
  }

  std::mutex mutex_;
  std::unordered_map<void*, Band> bands_;  // of this call's blocks
  std::int32_t poison_ = 0;
  std::int32_t count_ = 0;
  std::int64_t overrun_ = 0;
};

// Never destroyed, since arrays may outlive this library's static objects.
GuardedBlocks& guarded_blocks() {
  static auto* const blocks = new GuardedBlocks;
  return *blocks;
}

// NOLINTBEGIN(*-no-malloc): this is an allocator
void* allocate_block(void* /*context*/, std::size_t size) {
  return guarded_blocks().guard(std::malloc(size + GuardedBlocks::band_bytes), size, true);
}

void* allocate_zeros(void* /*context*/, std::size_t count, std::size_t each) {
  const std::size_t size = count * each;
  return guarded_blocks().guard(std::calloc(size + GuardedBlocks::band_bytes, 1), size, false);
}

void* resize_block(void* /*context*/, void* block, std::size_t size) {
  guarded_blocks().release(block);
  return guarded_blocks().guard(std::realloc(block, size + GuardedBlocks::band_bytes), size, false);
}

void free_block(void* /*context*/, void* block, std::size_t /*size*/) {
  guarded_blocks().release(block);
  std::free(block);
}
// NOLINTEND(*-no-malloc)

// NumPy's PyDataMem_Handler, version 1.
struct NumPyHandler {
  std::array<char, 127> name{"opcert"};
  std::uint8_t version = 1;
  void* context = nullptr;
  decltype(&allocate_block) allocate = allocate_block;
  decltype(&allocate_zeros) zeros = allocate_zeros;
  decltype(&resize_block) resize = resize_block;
  decltype(&free_block) release = free_block;
};

constexpr NumPyHandler numpy_handler;

}  // namespace
}  // namespace opcert::python

const void* opcert_py_numpy_allocator() { return &opcert::python::numpy_handler; }

void opcert_py_numpy_begin(std::int32_t word) { opcert::python::guarded_blocks().begin(word); }

std::int64_t opcert_py_numpy_end() { return opcert::python::guarded_blocks().end(); }
