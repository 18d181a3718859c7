#include <opcert/kernels/host/shared_memory.h>

#include <opcert/kernels/host/address_sanitizer.h>
#include <opcert/kernels/host/grid.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <new>

namespace opcert::host {
namespace {

constexpr std::size_t band_bytes = 4096;
constexpr std::align_val_t shared_alignment{1024};

struct Allowances {
  std::mutex mutex;
  std::map<const void*, std::size_t> by_kernel;
};

Allowances& allowances() {
  static Allowances instance;
  return instance;
}

}  // namespace

void allow_dynamic_bytes(const void* kernel, std::size_t bytes) {
  const std::scoped_lock lock(allowances().mutex);
  allowances().by_kernel[kernel] = bytes;
}

std::optional<std::size_t> allowed_dynamic_bytes(const void* kernel) {
  const std::scoped_lock lock(allowances().mutex);
  std::optional<std::size_t> most;
  for (const auto& [allowed, bytes] : allowances().by_kernel) {
    if (kernel == nullptr || kernel == allowed) most = std::max(most.value_or(0), bytes);
  }
  return most;
}

SharedVariable::SharedVariable(const char* its_name, std::size_t its_bytes)
    : name(its_name),
      bytes(its_bytes),
      room_((its_bytes + 3 * band_bytes - 1) / band_bytes * band_bytes),
      memory_(static_cast<unsigned char*>(::operator new(room_, shared_alignment))) {
  std::memset(memory_.get(), poison_byte, room_);
}

unsigned char* SharedVariable::data() const { return memory_.get() + band_bytes; }

void SharedVariable::Free::operator()(unsigned char* memory) const {
  ::operator delete(memory, shared_alignment);
}

SharedMemory::SharedMemory() : dynamic_(&add(nullptr, most_shared_bytes, false)) {
  forbid_access(dynamic_->data() - band_bytes, dynamic_->with_bands().size());
}

SharedVariable& SharedMemory::add(const char* name, std::size_t bytes, bool in_function) {
  SharedVariable made(name, bytes);
  const std::uintptr_t end = made.with_bands().end;
  SharedVariable& variable = by_end_.emplace(end, std::move(made)).first->second;
  if (!in_function) for_every_block_.push_back(&variable);
  return variable;
}

void SharedMemory::declare(SharedVariable& variable) const {
  if (variable.poisoned_in == block_) return;
  variable.poisoned_in = block_;
  std::memset(variable.data(), poison_byte, variable.bytes);
}

SharedVariable* SharedMemory::at(std::uintptr_t address) {
  const auto found = by_end_.upper_bound(address);
  return found != by_end_.end() && found->second.with_bands().has(address) ? &found->second
                                                                           : nullptr;
}

void SharedMemory::begin_launch(std::size_t dynamic_bytes) {
  ++launch_;
  static_bytes_ = 0;
  forbid_access(dynamic_->data(), dynamic_->bytes);
  dynamic_->bytes = dynamic_bytes;
  allow_access(dynamic_->data(), dynamic_bytes + band_bytes);
  std::memset(dynamic_->data() + dynamic_bytes, poison_byte, band_bytes);
  forbid_access(dynamic_->data() + dynamic_bytes, band_bytes);
}

void SharedMemory::begin_block() {
  ++block_;
  for (SharedVariable* variable : for_every_block_) declare(*variable);
}

bool SharedMemory::dynamic_band_is_intact() const {
  const unsigned char* band = dynamic_->data() + dynamic_->bytes;
  allow_access(band, band_bytes);
  const bool intact = *band == poison_byte && std::memcmp(band, band + 1, band_bytes - 1) == 0;
  forbid_access(band, band_bytes);
  return intact;
}

void SharedMemory::note_use(SharedVariable& variable) {
  if (&variable == dynamic_ || variable.used_in == launch_) return;
  variable.used_in = launch_;
  static_bytes_ += variable.bytes;
}

}  // namespace opcert::host
