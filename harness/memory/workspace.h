// Places blocks in device memory that is kept for reuse, and reads them back.
#pragma once

#include <opcert/harness/device/own_memory.h>
#include <opcert/harness/memory/block.h>

#include <vector>

namespace opcert::detail {

// The most that the blocks of a batch take, and so the furthest that one case can be from another.
inline constexpr std::int64_t batch_bytes = 4 * mib;

// Blocks without a placement share an arena, and so one transfer. The others, and sparse ones, each
// have a mapping.
class Workspace {
 public:
  // With `own`, blocks are images in the host runtime's memory, which `publish` copies there.
  explicit Workspace(Runtime& runtime, const OwnMemory* own = nullptr)
      : runtime_(runtime), own_(own) {}

  // Makes room for blocks whose arena_bytes sum to this. These two throw NoRoom.
  void open_arena(std::int64_t bytes);
  // Gives the block's index. `plan` must last until `clear`.
  int add(const BlockPlan& plan);
  // Later blocks go elsewhere. With `widen`, the arena's spare room becomes guard band, so that no
  // write within a batch's reach goes unseen.
  void close_arena(bool widen);
  static std::int64_t arena_bytes(const BlockPlan& plan);

  int size() const { return static_cast<int>(blocks_.size()); }
  const Block& operator[](int index) const { return blocks_[index]; }
  const Block* begin() const { return blocks_.data(); }
  const Block* end() const { return begin() + size(); }

  // Hands the blocks that are new since the last call to a backend's own memory.
  void publish();
  // Pinned memory that long transfers pass through, and the threads that empty it.
  struct Relay {
    // As Runtime::download, which it is without room.
    void download(Runtime& runtime, std::byte* image, const std::byte* device, std::int64_t size,
                  Stream stream) const;

    std::byte* room = nullptr;
    std::int64_t bytes = 64 * mib;
    ThreadPool* pool = nullptr;
  };
  // Brings the images up to date, and waits for that stream alone.
  void read_back(Stream stream, const Relay& relay);
  void read_back(Stream stream) { read_back(stream, Relay()); }
  // The room that all images take when packed; 0 if they cannot be moved.
  std::int64_t packed_bytes() const;
  // Has the images lie there from now on, and so outlast `clear`. It goes before `read_back`.
  void move_images(std::byte* room);

  struct Caught {
    Trap trap;
    const Mapping* mapping;
  };
  // As Mapping::take_trap, over all mappings in use.
  std::optional<Caught> take_trap();

  // Drops the blocks. The device must be done with them.
  void clear();

 private:
  struct Held {
    std::unique_ptr<Mapping> mapping;
    bool reusable;
    Extent used;                 // by the blocks in it
    std::byte* image = nullptr;  // of that extent, once it has moved
  };

  Mapping& acquire(std::int64_t bytes);
  Held& holder_of(const Block& block);
  void place_in_arena(Block& block);
  void place_alone(Block& block);

  Runtime& runtime_;
  const OwnMemory* own_;
  std::vector<Held> in_use_;
  std::vector<Held> idle_;  // the most recently used last
  std::vector<Block> blocks_;
  std::size_t published_ = 0;
  Mapping* arena_ = nullptr;
  std::int64_t arena_used_ = 0;
};

}  // namespace opcert::detail
