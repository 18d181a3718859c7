#include <opcert/harness/process/channel.h>

#include <opcert/specs/error.h>

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>

namespace opcert::workers {
namespace {

struct FrameHeader {
  static constexpr std::uint64_t expected_mark = 0x0a74726563706f00;
  std::uint64_t mark = expected_mark;
  std::uint64_t size = 0;
};

// One Control, with room for one descriptor beside it.
struct Packet {
  explicit Packet(Control& control) : part{&control, sizeof(control)} {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
  }
  void make_room() {
    header.msg_control = room.data();
    header.msg_controllen = room.size();
  }

  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> room{};
  iovec part;
  msghdr header{};
};

bool try_later() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

int checked(int result, std::string_view what) {
  if (result >= 0) return result;
  throw Error("cannot " + std::string(what) + ": " + std::generic_category().message(errno));
}

void Descriptor::close() {
  if (is_open()) ::close(std::exchange(fd_, -1));
}

Descriptor Descriptor::moved_up() && {
  constexpr int lowest = 64;
  Descriptor moved(checked(fcntl(fd_, F_DUPFD_CLOEXEC, lowest), "open a worker's descriptor"));
  close();
  return moved;
}

std::pair<Descriptor, Descriptor> socket_pair(int type) {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()), "make a worker's socket");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

bool send_control(int socket, Control control, int passed_fd) {
  Packet packet(control);
  if (passed_fd >= 0) {
    packet.make_room();
    cmsghdr* rights = CMSG_FIRSTHDR(&packet.header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof(int));
    std::memcpy(CMSG_DATA(rights), &passed_fd, sizeof(int));
  }
  return TEMP_FAILURE_RETRY(sendmsg(socket, &packet.header, MSG_NOSIGNAL)) == sizeof(control);
}

std::optional<Control> receive_control(int socket, Descriptor* passed) {
  Control control;
  Packet packet(control);
  if (passed != nullptr) packet.make_room();
  if (TEMP_FAILURE_RETRY(recvmsg(socket, &packet.header, MSG_CMSG_CLOEXEC)) != sizeof(control)) {
    return std::nullopt;
  }
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&packet.header);
      rights != nullptr && passed != nullptr) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(rights), sizeof(int));
    *passed = Descriptor(fd);
  }
  return control;
}

void Channel::post(std::string_view message) {
  const FrameHeader header{.size = message.size()};
  outgoing_.append(reinterpret_cast<const char*>(&header), sizeof(header)).append(message);
}

short Channel::poll_events() const { return outgoing_.empty() ? POLLIN : POLLIN | POLLOUT; }

std::optional<std::string> Channel::pump() {
  while (!outgoing_.empty()) {
    const ssize_t count =
        send(fd(), outgoing_.data() + sent_, outgoing_.size() - sent_, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count < 0 && try_later()) break;
    sent_ = count < 0 ? outgoing_.size() : sent_ + count;  // reading will tell that it is closed
    if (sent_ < outgoing_.size()) continue;
    outgoing_.clear();
    sent_ = 0;
  }
  std::array<char, 65536> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init): recv fills it
  while (true) {
    if (std::optional<std::string> message = take_message()) return message;
    if (closed_) return std::nullopt;
    const ssize_t count = recv(fd(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count < 0 && try_later()) return std::nullopt;
    closed_ = count <= 0;
    if (count > 0) incoming_.append(buffer.data(), count);
  }
}

std::optional<std::string> Channel::take_message() {
  FrameHeader header;
  if (incoming_.size() < sizeof(header)) return std::nullopt;
  std::memcpy(&header, incoming_.data(), sizeof(header));
  if (header.mark != FrameHeader::expected_mark) closed_ = garbled_ = true;
  if (garbled_ || incoming_.size() - sizeof(header) < header.size) return std::nullopt;
  std::string message = incoming_.substr(sizeof(header), header.size);
  incoming_.erase(0, sizeof(header) + header.size);
  return message;
}

std::optional<std::string> Channel::await() {
  while (true) {
    if (std::optional<std::string> message = pump()) return message;
    if (closed_) return std::nullopt;
    pollfd wanted{fd(), poll_events(), 0};
    poll(&wanted, 1, -1);
  }
}

std::shared_ptr<StatusPage> map_status_page(int fd) {
  void* memory = mmap(nullptr, sizeof(StatusPage), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  checked(memory == MAP_FAILED ? -1 : 0, "map a worker's status page");
  return {static_cast<StatusPage*>(memory), [](StatusPage* page) { munmap(page, sizeof(*page)); }};
}

}  // namespace opcert::workers
