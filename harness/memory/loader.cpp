#include <opcert/harness/memory/loader.h>

#include <opcert/harness/support/thread_pool.h>
#include <opcert/specs/strfmt.h>

#include <atomic>
#include <cstring>
#include <utility>

namespace opcert::detail {
namespace {

constexpr std::int64_t buffer_bytes = 8 * mib;
constexpr std::int64_t chunk_bytes = 512 * kib;
// Fewer are not worth another thread's time.
constexpr std::int64_t least_shared_bytes = 16 * kib;
// Copying or comparing so many takes as long as judging one element.
constexpr std::int64_t bytes_per_cost = 32;
constexpr std::int64_t item_alignment = 16;

void check(const char* error) {
  if (error != nullptr) throw DeviceFault(error);
}

// The first place in `chunk`, which starts at element `begin`, that the view differs from; else its
// size.
std::int64_t differs_at(const Block& block, const Layout& layout, std::int64_t begin,
                        const Array& chunk, bool poison_passes) {
  const int size = size_of(chunk.dtype());
  if (layout.is_contiguous() && std::memcmp(block.image + (layout.offset + begin) * size,
                                            chunk.data(), chunk.size_bytes()) == 0) {
    return chunk.size();
  }
  std::array<std::byte, 8 * kib> got;  // NOLINT(*-member-init): gather fills it
  const std::int64_t piece = std::ssize(got) / size;
  for (std::int64_t at = 0; at < chunk.size(); at += piece) {
    const std::int64_t count = std::min(piece, chunk.size() - at);
    gather(block.image, layout, size, begin + at, count, got.data());
    if (std::memcmp(got.data(), chunk.at(at), count * size) == 0) continue;
    for (std::int64_t i = 0; i < count; ++i) {
      const std::byte* element = got.data() + i * size;
      if (std::memcmp(element, chunk.at(at + i), size) == 0) continue;
      if (!poison_passes || !block.plan->poison.fills(element, size)) return at + i;
    }
  }
  return chunk.size();
}

}  // namespace

void Loader::begin(Stream stream, std::int64_t delay) {
  stream_ = stream;
  delay_ = delay;
  used_ = 0;
  copies_.clear();
  poison_jobs_.clear();
  value_jobs_.clear();
}

// For `bytes` more and one more job, with the job tables that `flush` appends.
void Loader::make_room(std::int64_t bytes) {
  if (!buffer_) {
    std::unique_ptr<Mapping> buffer = runtime_.reserve(buffer_bytes, true);
    buffer->commit(0, buffer_bytes);
    buffer_ = std::move(buffer);
  }
  const std::int64_t tables = (poison_jobs_.size() + value_jobs_.size() + 1) * sizeof(DataJob);
  if (used_ + bytes + tables + 3 * item_alignment <= buffer_bytes) return;
  flush();
  runtime_.wait(stream_);
}

std::int64_t Loader::claim(std::int64_t bytes) {
  return std::exchange(used_, round_up(used_ + bytes, item_alignment));
}

// Gives the address that the copy will have on the device.
const std::byte* Loader::stage(const void* data, std::int64_t bytes) {
  const std::int64_t at = claim(bytes);
  if (bytes > 0) std::memcpy(buffer_->image + at, data, bytes);
  return buffer_->device + at;
}

void Loader::poison(const Block& block) {
  const BlockPlan& plan = *block.plan;
  for (const Extent& extent : block.mapped()) {
    if (runtime_.is_host()) {
      for_each_piece(pool_, extent.size(), 4 * mib, extent.size() / bytes_per_cost,
                     [&](std::int64_t begin, std::int64_t bytes) {
                       plan.poison.fill(block.image + extent.begin + begin, bytes);
                     });
      continue;
    }
    const int size = size_of(plan.dtype);
    const std::int64_t count = extent.size() / size;
    make_room(size);
    poison_jobs_.push_back({.target = block.device + extent.begin,
                            .source = stage(plan.poison.data(), size),
                            .begin = 0,
                            .count = count,
                            .shape = {count},
                            .strides = {1},
                            .rank = 1,
                            .target_dtype = plan.dtype,
                            .source_dtype = plan.dtype,
                            .repeat = true});
  }
}

void Loader::write(const Block& block, const Layout& layout, const Values& values) {
  const std::int64_t total = layout.numel();
  if (total == 0) return;
  const DType dtype = block.plan->dtype;
  DataJob job{.target = block.device + layout.offset * size_of(dtype),
              .rank = layout.rank(),
              .target_dtype = dtype,
              .source_dtype = dtype,
              .repeat = false};
  std::ranges::copy(layout.shape, job.shape);
  std::ranges::copy(layout.strides, job.strides);
  for (job.begin = 0; job.begin < total; job.begin += job.count) {
    job.count = std::min(total - job.begin, chunk_bytes / size_of(dtype));
    const std::int64_t bytes = job.count * size_of(dtype);
    make_room(bytes);
    if (has_helpers(pool_) && bytes >= least_shared_bytes) {
      const std::int64_t at = claim(bytes);
      copies_.push_back({&values, job.begin, job.count, buffer_->image + at});
      job.source = buffer_->device + at;
    } else {
      job.source = stage(values.read(job.begin, job.count).data(), bytes);
    }
    value_jobs_.push_back(job);
  }
}

void Loader::flush() {
  if (poison_jobs_.empty() && value_jobs_.empty()) return;
  for_each(pool_, std::ssize(copies_), used_ / bytes_per_cost, [&](std::int64_t index) {
    const Copy& copy = copies_[index];
    const Array chunk = copy.values->read(copy.begin, copy.count);
    std::memcpy(copy.target, chunk.data(), chunk.size_bytes());
  });
  copies_.clear();
  void* stream = runtime_.stream(stream_);
  const auto launch_of = [&](std::vector<DataJob>& jobs) {
    DataLaunch launch{.job_count = std::ssize(jobs), .largest_count = 0, .stream = stream};
    launch.jobs =
        reinterpret_cast<const DataJob*>(stage(jobs.data(), jobs.size() * sizeof(DataJob)));
    for (const DataJob& job : jobs)
      launch.largest_count = std::max(launch.largest_count, job.count);
    jobs.clear();
    return launch;
  };
  const DataLaunch poison = launch_of(poison_jobs_);
  const DataLaunch values = launch_of(value_jobs_);
  runtime_.clear_error();
  runtime_.upload(buffer_->device, buffer_->image, used_, stream_);
  used_ = 0;
  const Builtin builtin = runtime_.builtin();
  if (poison.job_count > 0) check(builtin.write_data(poison));
  if (delay_ > 0) check(builtin.delay(stream, delay_));
  if (values.job_count > 0) check(builtin.write_data(values));
}

std::optional<Difference> first_difference(const Block& block, const Layout& layout,
                                           const Values& values, bool poison_passes,
                                           ThreadPool* pool) {
  const int size = size_of(block.plan->dtype);
  const std::int64_t total = layout.numel();
  std::atomic<std::int64_t> first = total;
  for_each_piece(pool, total, chunk_bytes / size, total * size / bytes_per_cost,
                 [&](std::int64_t begin, std::int64_t count) {
                   if (begin > first) return;
                   const std::int64_t at =
                       differs_at(block, layout, begin, values.read(begin, count), poison_passes);
                   if (at == count) return;
                   std::int64_t known = first;
                   while (begin + at < known && !first.compare_exchange_weak(known, begin + at)) {
                   }
                 });
  if (first == total) return std::nullopt;
  return Difference{first, values.read(first, 1).get(0), block.gather(layout, first, 1).get(0)};
}

std::string describe(const Difference& difference, std::string_view name, const Values& values) {
  const std::string was = to_string(difference.was, values.dtype());
  const std::string is = to_string(difference.is, values.dtype());
  return strfmt("changed {}: element [{}] was {} and is {}{}", name,
                to_string(unravel(difference.index, values.shape())), was, is,
                was == is ? " with other bits" : "");
}

}  // namespace opcert::detail
