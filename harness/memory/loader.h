// Puts poison and values into blocks, by the custom-data launch.
#pragma once

#include <opcert/harness/memory/block.h>
#include <opcert/specs/values.h>

#include <vector>

namespace opcert::detail {

// Collects work, so that as much as fits its buffer takes one upload and two launches.
class Loader {
 public:
  explicit Loader(Runtime& runtime) : runtime_(runtime) {}

  // The stream of the last `flush` must have been waited for. With a delay, values arrive that many
  // microseconds late.
  void begin(Stream stream, std::int64_t delay = 0);
  // With a pool, the values given to `write` must last until `flush`.
  void use(ThreadPool* pool) { pool_ = pool; }
  // A block's poison must come before its values.
  void poison(const Block& block);
  void write(const Block& block, const Layout& layout, const Values& values);
  // Queues what is left, and does not wait.
  void flush();

 private:
  // Values that are yet to be copied into the buffer.
  struct Copy {
    const Values* values;
    std::int64_t begin;
    std::int64_t count;
    std::byte* target;
  };

  std::int64_t claim(std::int64_t bytes);
  const std::byte* stage(const void* data, std::int64_t bytes);
  void make_room(std::int64_t bytes);

  Runtime& runtime_;
  ThreadPool* pool_ = nullptr;
  Stream stream_ = Stream::plain;
  std::int64_t delay_ = 0;
  std::unique_ptr<Mapping> buffer_;
  std::int64_t used_ = 0;
  std::vector<Copy> copies_;
  std::vector<DataJob> poison_jobs_;
  std::vector<DataJob> value_jobs_;
};

// Where a view in a block's image first differs from `values`. With `poison_passes`, elements that
// another view has erased do not count.
struct Difference {
  std::int64_t index;
  Scalar was;
  Scalar is;
};
std::optional<Difference> first_difference(const Block& block, const Layout& layout,
                                           const Values& values, bool poison_passes,
                                           ThreadPool* pool = nullptr);

// "changed input: element [0,1] was 2 and is 3"
std::string describe(const Difference& difference, std::string_view name, const Values& values);

}  // namespace opcert::detail
