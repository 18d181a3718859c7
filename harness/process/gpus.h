// Which GPU each worker gets. The first worker tells what it sees; the parent only passes names on.
#pragma once

#include <string>
#include <vector>

namespace opcert::workers {

// In a worker that has loaded its backend: see Loaded::gpus. It starts no driver and makes no
// context, and is empty for a backend that has chosen a GPU itself.
std::vector<std::string> gpus_to_share(bool cuda_memory);

// In the parent.
class GpuShare {
 public:
  // `backend` is the text after --backend.
  GpuShare(const std::string& backend, std::vector<std::string> gpus);

  // How many GPUs this process should keep busy, given the other ranks on its machine.
  int own_count() const;
  // The CUDA_VISIBLE_DEVICES of a worker; empty to leave it as it is.
  std::string of(int slot) const;
  // Whether the first worker, which started before the GPUs were known, is on its own.
  bool first_is_placed() const;

 private:
  std::vector<std::string> gpus_;
};

}  // namespace opcert::workers
