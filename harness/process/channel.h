// The descriptors that join the parent, a supervisor and its child, and what travels on each.
#pragma once

#include <opcert/harness/execution/executor.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace opcert::workers {

// Where a supervisor finds its control socket, and its child the socket for requests.
inline constexpr int socket_fd = 3;
inline constexpr int page_fd = 4;

// Throws Error with `what` and errno's text if `result` is negative.
int checked(int result, std::string_view what);

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() { close(); }

  int get() const { return fd_; }
  bool is_open() const { return fd_ >= 0; }
  void close();
  // Under a number that is clear of the fixed ones, and of those that a stray write would name.
  Descriptor moved_up() &&;

 private:
  int fd_ = -1;
};

std::pair<Descriptor, Descriptor> socket_pair(int type);

// Between the parent and a supervisor. Each `start` is answered by one `started` and one `ended`.
// A `copy` makes another supervisor, with the descriptors that came before it. That one says
// `copied` and then `ready`.
struct Control {
  enum class Word : std::int32_t { ready, start, started, end, ended, descriptor, copy, copied };
  Word word = Word::ready;
  // ready: the version; started: the pid, or -errno; ended: the wait status; descriptor: its number
  // in the copy; copy: Launch::slot; copied: the pid
  std::int32_t value = 0;
};
inline constexpr std::int32_t protocol_version = 1;

bool send_control(int socket, Control control, int passed_fd = -1);
// Blocks. Nothing once the other end is closed.
std::optional<Control> receive_control(int socket, Descriptor* passed = nullptr);

// Messages on a stream socket. Neither direction blocks, so that the parent can keep watch.
class Channel {
 public:
  Channel() = default;
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  void post(std::string_view message);
  // Moves what bytes it can, both ways, and gives the next whole message.
  std::optional<std::string> pump();
  // Blocks until all is sent and a message has come. Nothing if the channel breaks first.
  std::optional<std::string> await();

  int fd() const { return socket_.get(); }
  short poll_events() const;
  bool closed() const { return closed_; }
  bool garbled() const { return garbled_; }

 private:
  std::optional<std::string> take_message();

  Descriptor socket_;
  std::string outgoing_;
  std::size_t sent_ = 0;
  std::string incoming_;
  bool closed_ = false;
  bool garbled_ = false;
};

// Shared memory in which a child says what it is doing. It can still be read once the child is
// dead.
struct StatusPage {
  std::atomic<Activity::Phase> phase;
  std::atomic<bool> executing;      // cases are with the executor
  std::atomic<bool> cut_off;        // it has found its socket closed
  std::atomic<bool> backend_ran;    // at any time in this life
  std::atomic<bool> compiled;       // the backend has, and can compile ahead
  std::atomic<int> rehearsed_op;    // plus 1, while one of its cases is rehearsed; else 0
  std::atomic<std::int64_t> call;   // changes whenever the timeout's clock starts anew
  std::atomic<std::int64_t> first;  // the suspects, as positions in the batch
  std::atomic<std::int64_t> count;
  std::atomic<std::int64_t> elements;       // of the suspects
  std::atomic<std::int64_t> most_elements;  // of any batch in this life
};
std::shared_ptr<StatusPage> map_status_page(int fd);

}  // namespace opcert::workers
