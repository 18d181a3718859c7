#include <opcert/harness/memory/readback_buffers.h>

#include <bit>

namespace opcert::detail {
namespace {

constexpr std::int64_t least_bytes = 8 * mib;
constexpr std::int64_t alignment = 256;

std::int64_t power_of_two(std::int64_t bytes) {
  return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::max(bytes, least_bytes)));
}

}  // namespace

bool ReadbackBuffers::grow(std::shared_ptr<Mapping>& buffer, std::int64_t bytes) {
  try {
    buffer = runtime_.reserve(round_up(bytes, runtime_.granule()), true);
    return true;
  } catch (const NoRoom&) {
    return false;
  }
}

std::byte* ReadbackBuffers::borrow(std::int64_t bytes) {
  if (bytes > most_borrowed) return nullptr;
  const bool fits = (borrowed_ && borrowed_->size >= bytes) || grow(borrowed_, power_of_two(bytes));
  return fits ? borrowed_->image : nullptr;
}

std::shared_ptr<std::byte> ReadbackBuffers::lease(std::int64_t bytes, std::int64_t ring_bytes,
                                                  std::weak_ptr<ThreadPool::Loop> reader) {
  bytes = round_up(bytes, alignment);
  if (bytes > std::min(ring_bytes / 2, most_borrowed)) return nullptr;
  const auto is_over = [](const Lease& lease) {
    const std::shared_ptr<ThreadPool::Loop> loop = lease.reader.lock();
    return !loop || loop->is_done();
  };
  while (!leases_.empty() && is_over(leases_.front())) leases_.pop_front();

  const std::int64_t size = ring_ ? ring_->size : 0;
  std::int64_t begin = leases_.empty() ? 0 : leases_.back().end;
  if (begin + bytes > size) begin = 0;
  const auto is_in_the_way = [&](const Lease& lease) {
    return lease.begin < begin + bytes && begin < lease.end;
  };
  const bool cramped = bytes > size || std::ranges::any_of(leases_, is_in_the_way);
  if (cramped && size < ring_bytes &&
      grow(ring_, std::min(ring_bytes, power_of_two(std::max(8 * size, 2 * bytes))))) {
    // Their readers keep the old ring alive.
    leases_.clear();
    begin = 0;
  }
  if (!ring_ || bytes > ring_->size) return nullptr;
  for (; std::ranges::any_of(leases_, is_in_the_way); leases_.pop_front()) {
    if (const std::shared_ptr<ThreadPool::Loop> loop = leases_.front().reader.lock()) loop->join();
  }
  leases_.push_back({begin, begin + bytes, std::move(reader)});
  return {ring_, ring_->image + begin};
}

}  // namespace opcert::detail
