#include <opcert/kernels/host/async_copy.h>

#include <opcert/kernels/host/context.h>

#include <cstring>

namespace opcert::host {
namespace {

struct Copy {
  void* target;
  const void* source;
  std::size_t bytes;
  std::size_t zeros;
  const void* code;
  std::size_t group = 0;
};

struct Queue {
  std::uint64_t block = 0;
  std::size_t groups = 0;
  std::deque<Copy> copies;
};

Queue& own_queue() {
  const Unchecked unchecked;
  thread_local std::map<int, Queue> queues;
  Queue& queue = queues[context().block.running_thread()];
  if (queue.block != context().shared.block_number()) queue = {context().shared.block_number()};
  return queue;
}

void begin(Copy copy) {
  Queue& queue = own_queue();
  copy.group = queue.groups;
  check_access(Range::of(copy.target, copy.bytes), true, Manner::async_copy, copy.code);
  std::memset(copy.target, poison_byte, copy.bytes);
  const Unchecked unchecked;
  queue.copies.push_back(copy);
}

void complete(const Copy& copy, Manner manner) {
  const std::size_t copied = copy.bytes - copy.zeros;
  check_access(Range::of(copy.source, copied), false, Manner::plain, copy.code);
  check_access(Range::of(copy.target, copy.bytes), true, manner, copy.code);
  if (copied > 0) std::memmove(copy.target, copy.source, copied);
  std::memset(static_cast<char*>(copy.target) + copied, 0, copy.zeros);
}

}  // namespace

void copy_async(void* target, const void* source, std::size_t bytes, std::size_t zeros) {
  begin({target, source, bytes, zeros, __builtin_return_address(0)});
}

void copy_share(std::size_t rank, std::size_t count, void* target, const void* source,
                std::size_t bytes, bool at_once) {
  const std::size_t share = (bytes + 4 * count - 1) / (4 * count) * 4;
  const std::size_t first = rank * share;
  if (first >= bytes) return;
  const Copy copy{static_cast<char*>(target) + first, static_cast<const char*>(source) + first,
                  std::min(share, bytes - first), 0, __builtin_return_address(0)};
  at_once ? complete(copy, Manner::plain) : begin(copy);
}

void commit_copies() { ++own_queue().groups; }

void wait_for_copies(std::size_t pending) {
  Queue& queue = own_queue();
  while (!queue.copies.empty() && queue.copies.front().group + pending < queue.groups) {
    complete(queue.copies.front(), Manner::async_copy);
    const Unchecked unchecked;
    queue.copies.pop_front();
  }
}

}  // namespace opcert::host
