#include <opcert/harness/device/own_memory.h>

#include <opcert/harness/device/machine.h>
#include <opcert/specs/error.h>
#include <opcert/specs/strfmt.h>

#include <vector>

namespace opcert::detail {
namespace {

void check_answer(opcert_status status, const char* function) {
  if (status == OPCERT_OK) return;
  throw DeviceFault(
      strfmt("the backend's `{}` returned status {}", function, static_cast<int>(status)));
}

}  // namespace

OwnMemory::OwnMemory(const opcert_backend& backend)
    : memory_(*backend.memory), state_(backend.state) {
  try {
    check_transfers();
  } catch (const std::runtime_error& error) {
    throw Error(strfmt("the backend's memory does not work: {}", error.what()));
  }
}

OwnMemory::Handle OwnMemory::copy_of(const std::byte* image, std::int64_t bytes) const {
  void* allocated = memory_.allocate(state_, bytes);
  if (allocated == nullptr) {
    throw NoRoom(strfmt("the backend has no room for {}", bytes_text(bytes)));
  }
  Handle handle(allocated, [free = memory_.free, state = state_](void* it) { free(state, it); });
  check_answer(memory_.write(state_, allocated, image, bytes), "write");
  return handle;
}

void OwnMemory::read(void* handle, std::byte* image, std::int64_t bytes) const {
  check_answer(memory_.read(state_, handle, image, bytes), "read");
}

void OwnMemory::synchronize() const {
  if (memory_.synchronize != nullptr) check_answer(memory_.synchronize(state_), "synchronize");
}

// Several storages live at once, so that handles which share memory show too.
void OwnMemory::check_transfers() const {
  std::vector<std::vector<std::byte>> sent;
  std::vector<Handle> handles;
  for (const std::int64_t size : {513, 4096, 70'001}) {
    std::vector<std::byte>& bytes = sent.emplace_back(size);
    for (std::int64_t i = 0; i < size; ++i)
      bytes[i] = static_cast<std::byte>(i * 7 + i / 251 + size);
    handles.push_back(copy_of(bytes.data(), size));
  }
  synchronize();
  for (std::size_t i = 0; i < sent.size(); ++i) {
    std::vector<std::byte> got = sent[i];
    for (std::byte& byte : got) byte = ~byte;
    read(handles[i].get(), got.data(), std::ssize(got));
    const auto wrong = std::ranges::mismatch(got, sent[i]).in1;
    if (wrong == got.end()) continue;
    throw DeviceFault(strfmt("of {} bytes written and read back, byte {} differs", got.size(),
                             wrong - got.begin()));
  }
}

}  // namespace opcert::detail
