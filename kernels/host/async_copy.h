// A thread's asynchronous copies. They arrive as late as they may, and until then their targets
// hold poison, so a wait that is missing shows.
#pragma once

#include <cstddef>

namespace opcert::host {

// The last `zeros` of the bytes are set to 0 and not read.
[[gnu::noinline]] void copy_async(void* target, const void* source, std::size_t bytes,
                                  std::size_t zeros = 0);
// The part of a copy that falls to one of `count` threads. With `at_once` it is an ordinary one.
[[gnu::noinline]] void copy_share(std::size_t rank, std::size_t count, void* target,
                                  const void* source, std::size_t bytes, bool at_once = false);
// Makes a group of the copies since the last one.
void commit_copies();
// Completes all groups but the latest `pending`.
void wait_for_copies(std::size_t pending);

}  // namespace opcert::host
