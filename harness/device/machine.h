// The host: its processor, how much memory is free, and pages that take none until they are used.
#pragma once

#include <opcert/harness/device/runtime.h>

namespace opcert::detail {

// As Linux names it; empty where it does not.
std::string processor_name();

// What this process can still take: the least of MemAvailable and the room in its cgroups.
std::int64_t available_host_bytes();

// "512 bytes", "1.5 GiB"
std::string bytes_text(double bytes);

// Anonymous pages from mmap. Throws NoRoom.
class Pages {
 public:
  Pages(std::int64_t size, bool accessible);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  std::byte* data() const { return data_; }
  void open(std::int64_t offset, std::int64_t bytes);

 private:
  std::byte* data_;
  std::int64_t size_;
};

}  // namespace opcert::detail
