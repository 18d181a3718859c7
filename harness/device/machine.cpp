#include <opcert/harness/device/machine.h>

#include <opcert/specs/strfmt.h>

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <limits>

namespace opcert::detail {
namespace {

// The number at the start of a file, or after `key` at the start of a line.
std::optional<std::int64_t> number_in(const std::string& path, const std::string& key = "") {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(key)) continue;
    const char* begin = line.c_str() + key.size();
    char* end = nullptr;
    const std::int64_t value = std::strtoll(begin, &end, 10);
    if (end != begin) return value;
  }
  return std::nullopt;
}

struct CgroupFiles {
  const char* controller;  // as /proc/self/cgroup writes it
  const char* root;
  const char* limit;
  const char* usage;
  const char* prefix;  // of the keys in memory.stat
};
constexpr std::array<CgroupFiles, 2> cgroup_versions{{
    {"0::", "/sys/fs/cgroup", "/memory.max", "/memory.current", ""},
    {":memory:", "/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "/memory.usage_in_bytes",
     "total_"},
}};

// The least room in a cgroup and its ancestors.
std::int64_t cgroup_room(const CgroupFiles& files, std::string path) {
  std::int64_t room = std::numeric_limits<std::int64_t>::max();
  while (true) {
    const std::string folder = files.root + path;
    if (const auto limit = number_in(folder + files.limit)) {
      std::int64_t used = number_in(folder + files.usage).value_or(0);
      // The page cache counts as used, but gives way.
      for (const std::string cache : {"active_file ", "inactive_file "}) {
        used -= number_in(folder + "/memory.stat", files.prefix + cache).value_or(0);
      }
      room = std::min(room, *limit - std::max<std::int64_t>(used, 0));
    }
    const std::size_t slash = path.rfind('/');
    if (slash == std::string::npos) return room;
    path.resize(slash);
  }
}

}  // namespace

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "";
}

std::int64_t available_host_bytes() {
  const auto available = number_in("/proc/meminfo", "MemAvailable:");
  std::int64_t room =
      available ? *available * kib : sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
  std::ifstream cgroups("/proc/self/cgroup");
  for (std::string line; std::getline(cgroups, line);) {
    for (const CgroupFiles& files : cgroup_versions) {
      const std::string_view controller = files.controller;
      const std::size_t at = line.find(controller);
      if (at == std::string::npos) continue;
      room = std::min(room, cgroup_room(files, line.substr(at + controller.size())));
    }
  }
  return std::max<std::int64_t>(room, 0);
}

std::string bytes_text(double bytes) {
  if (bytes < kib) return strfmt("{} bytes", bytes);
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  std::size_t unit = 0;
  bytes /= kib;
  for (; bytes >= kib && unit + 1 < units.size(); ++unit) bytes /= kib;
  return strfmt("{:.1f} {}", bytes, units[unit]);
}

Pages::Pages(std::int64_t size, bool accessible) : size_(size) {
  void* data = mmap(nullptr, size, accessible ? PROT_READ | PROT_WRITE : PROT_NONE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) {
    throw NoRoom(strfmt("{} of address space could not be reserved", bytes_text(size)));
  }
  data_ = static_cast<std::byte*>(data);
}

Pages::~Pages() { munmap(data_, size_); }

void Pages::open(std::int64_t offset, std::int64_t bytes) {
  if (mprotect(data_ + offset, bytes, PROT_READ | PROT_WRITE) != 0) {
    throw NoRoom(strfmt("{} of host memory could not be mapped", bytes_text(bytes)));
  }
  // Page faults are most of the cost of a large storage.
  if (bytes >= 8 * mib) madvise(data_ + offset, bytes, MADV_HUGEPAGE);
}

}  // namespace opcert::detail
