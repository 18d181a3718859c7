// The parent's hold on one supervisor process, and on all that it and its children print.
#pragma once

#include <opcert/harness/process/channel.h>
#include <opcert/harness/process/fork_server.h>

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace opcert::workers {

// The start and the end of a text of any length.
class Capture {
 public:
  void append(std::string_view text);
  std::string take();

 private:
  static constexpr std::size_t head_size = 2048;
  static constexpr std::size_t tail_size = 6144;

  std::string head_;
  std::string tail_;
  std::int64_t total_ = 0;
};

class Supervisor {
 public:
  // A copy of `server`, if there is one. Throws Error if the program cannot be started.
  explicit Supervisor(const Launch& launch, std::shared_ptr<ForkServer> server = nullptr);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor() { dismiss(); }

  void send(Control control, int passed_fd = -1) {
    send_control(control_.get(), control, passed_fd);
  }
  // Waits a few milliseconds at most: for a word from the supervisor, or for `channel` to be ready.
  // Meanwhile it reads what is printed, so that no one blocks on the pipe.
  std::optional<Control> listen(const Channel* channel = nullptr);
  bool gone() const { return !control_.is_open(); }

  // Ends it and its child, and returns its wait status.
  int dismiss();

  StatusPage& page() { return *page_; }
  // All that was printed since the last call.
  std::string take_output();

 private:
  bool read_output();
  int dismiss_copy();

  std::shared_ptr<ForkServer> server_;
  int pid_ = -1;
  std::optional<int> status_;
  bool ready_ = false;
  Descriptor control_;
  Descriptor output_;
  std::shared_ptr<StatusPage> page_;
  Capture capture_;
};

// "was killed by SIGSEGV (Segmentation fault)", "exited with status 0"
std::string describe_end(int wait_status);

}  // namespace opcert::workers
