// The shared memory of the block that a thread of the host is running.
#pragma once

#include <opcert/kernels/host/memory.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

namespace opcert::host {

// For a block: what CUDA gives unasked, and the most that a kernel can ask for.
inline constexpr std::size_t default_shared_bytes = 49152;
inline constexpr std::size_t most_shared_bytes = 232448;

// What cudaFuncSetAttribute has allowed a kernel; without one, the most for any kernel.
void allow_dynamic_bytes(const void* kernel, std::size_t bytes);
std::optional<std::size_t> allowed_dynamic_bytes(const void* kernel = nullptr);

// A __shared__ variable, or the dynamic memory. It never moves, and lies between bands of poison.
class SharedVariable {
 public:
  SharedVariable(const char* its_name, std::size_t its_bytes);

  unsigned char* data() const;
  Range usable() const { return Range::of(data(), bytes); }
  Range with_bands() const { return Range::of(memory_.get(), room_); }

  const char* name;  // null for the dynamic memory
  std::size_t bytes;
  std::uint64_t poisoned_in = 0;  // the number of a block
  std::uint64_t used_in = 0;      // and of a launch

 private:
  struct Free {
    void operator()(unsigned char* memory) const;
  };
  std::size_t room_;
  std::unique_ptr<unsigned char, Free> memory_;
};

class SharedMemory {
 public:
  SharedMemory();

  // A variable outside any function is poisoned for every block, and another by `declare`.
  SharedVariable& add(const char* name, std::size_t bytes, bool in_function);
  void declare(SharedVariable& variable) const;
  SharedVariable& dynamic() const { return *dynamic_; }
  // The one in whose bands this is, or null.
  SharedVariable* at(std::uintptr_t address);

  void begin_launch(std::size_t dynamic_bytes);
  void begin_block();
  std::uint64_t block_number() const { return block_; }  // of all that this thread has run
  bool dynamic_band_is_intact() const;

  // nvcc drops a variable that a kernel does not use, so only one that is touched counts.
  void note_use(SharedVariable& variable);
  std::size_t static_bytes() const { return static_bytes_; }

 private:
  std::map<std::uintptr_t, SharedVariable> by_end_;
  std::vector<SharedVariable*> for_every_block_;
  SharedVariable* dynamic_;
  std::uint64_t launch_ = 0;
  std::uint64_t block_ = 0;
  std::size_t static_bytes_ = 0;
};

}  // namespace opcert::host
