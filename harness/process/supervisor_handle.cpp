#include <opcert/harness/process/supervisor_handle.h>

#include <opcert/specs/strfmt.h>

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

namespace opcert::workers {
namespace {

constexpr std::size_t pipe_capacity = 65536;

}  // namespace

void Capture::append(std::string_view text) {
  total_ += std::ssize(text);
  const std::size_t to_head = std::min(text.size(), head_size - head_.size());
  head_.append(text.substr(0, to_head));
  tail_.append(text.substr(to_head));
  if (tail_.size() > tail_size) tail_.erase(0, tail_.size() - tail_size);
}

std::string Capture::take() {
  const std::int64_t left_out = total_ - std::ssize(head_) - std::ssize(tail_);
  std::string text =
      head_ + (left_out > 0 ? strfmt("\n[{} bytes left out]\n", left_out) : "") + tail_;
  *this = {};
  return text;
}

Supervisor::Supervisor(const Launch& launch, std::shared_ptr<ForkServer> server)
    : server_(std::move(server)) {
  auto [ours, theirs] = socket_pair(SOCK_SEQPACKET);
  control_ = std::move(ours);

  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "make a worker's pipe");
  output_ = Descriptor(ends[0]);
  const Descriptor printed = Descriptor(ends[1]).moved_up();
  fcntl(output_.get(), F_SETFL, O_NONBLOCK);

  const Descriptor page =
      Descriptor(checked(memfd_create("opcert-status", MFD_CLOEXEC), "make a worker's status page"))
          .moved_up();
  checked(ftruncate(page.get(), sizeof(StatusPage)), "size a worker's status page");
  page_ = map_status_page(page.get());

  const Descriptor socket = std::move(theirs).moved_up();
  const std::map<int, int> descriptors{{STDOUT_FILENO, printed.get()},
                                       {STDERR_FILENO, printed.get()},
                                       {socket_fd, socket.get()},
                                       {page_fd, page.get()}};
  if (server_) {
    server_->copy(launch, descriptors);
  } else {
    pid_ = spawn(launch, descriptors);
  }
}

std::optional<Control> Supervisor::listen(const Channel* channel) {
  constexpr int interval_ms = 10;
  std::array<pollfd, 3> watched{
      {{control_.get(), POLLIN, 0}, {output_.get(), POLLIN, 0}, {-1, 0, 0}}};
  if (channel != nullptr) watched[2] = {channel->fd(), channel->poll_events(), 0};
  if (poll(watched.data(), watched.size(), interval_ms) <= 0) return std::nullopt;
  if (watched[1].revents != 0) read_output();
  if (watched[0].revents == 0) return std::nullopt;
  const std::optional<Control> control = receive_control(control_.get());
  ready_ = true;
  if (!control) control_.close();
  if (!control || control->word != Control::Word::copied) return control;
  pid_ = control->value;
  return std::nullopt;
}

bool Supervisor::read_output() {
  std::array<char, pipe_capacity> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const ssize_t count = read(output_.get(), buffer.data(), buffer.size());
  if (count > 0) capture_.append({buffer.data(), static_cast<std::size_t>(count)});
  if (count == 0) output_.close();
  return count > 0;
}

std::string Supervisor::take_output() {
  // Bounded, since a thread of the backend may print for ever.
  for (int reads = 0; reads < 16 && read_output(); ++reads) {
  }
  return capture_.take();
}

int Supervisor::dismiss() {
  if (status_) return *status_;
  if (server_) return status_.emplace(dismiss_copy());
  control_.close();
  // One that has not spoken yet has no child to clean up, and may be busy for long.
  return status_.emplace(end_process(pid_, ready_));
}

// Only the server could learn its wait status. The server reaps it last, so its id stays its own.
int Supervisor::dismiss_copy() {
  using namespace std::chrono_literals;
  if (pid_ < 0 && gone()) return server_->dismiss();
  if (pid_ >= 0) {
    shutdown(control_.get(), SHUT_WR);
    const auto limit = std::chrono::steady_clock::now() + 500ms;
    while (!gone() && std::chrono::steady_clock::now() < limit) listen();
    kill(-pid_, SIGKILL);
  }
  control_.close();
  return W_EXITCODE(0, SIGKILL);
}

std::string describe_end(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return strfmt("exited with status {}", WEXITSTATUS(wait_status));
  const int number = WTERMSIG(wait_status);
  const char* name = sigabbrev_np(number);
  if (name == nullptr) return strfmt("was killed by signal {}", number);
  return strfmt("was killed by SIG{} ({})", name, sigdescr_np(number));
}

}  // namespace opcert::workers
