// A worker whose backend is the host's, except that it misbehaves on f64 inputs. The backend's name
// says how: "segfault", or "spawn:FILE" for those that need a file.
#include <opcert/harness/workers/worker_process.h>
#include <opcert/kernels/builtin.h>
#include <opcert/specs/error.h>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>
#include <thread>

namespace {

using namespace std::chrono_literals;

struct Unruly {
  std::string how;
  std::string file;
  bool device_broken = false;
  int last_rank = -1;
};

[[noreturn]] void sleep_for_ever() {
  while (true) pause();
}

void take_memory(std::size_t bytes) {
  static_cast<void>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0));
}

void write_to_every_socket() {
  const std::string noise(100, 'x');
  for (int fd = 3; fd < 128; ++fd) {
    int type = 0;
    socklen_t size = sizeof(type);
    if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_STREAM &&
        (fcntl(fd, F_GETFD) & FD_CLOEXEC) != 0) {  // the worker's own, not an inherited one
      send(fd, noise.data(), noise.size(), MSG_NOSIGNAL);
    }
  }
}

void print_much() {
  std::puts("first words");
  const std::string line(1 << 20, '.');
  for (int i = 0; i < 32; ++i) std::fputs(line.c_str(), i % 2 == 0 ? stdout : stderr);
  std::printf("last words");
}

void spawn_and_hang(const std::string& file) {
  const pid_t helper = fork();
  if (helper == 0) sleep_for_ever();
  std::ofstream(file) << getppid() << ' ' << getpid() << ' ' << helper << '\n';
  sleep_for_ever();
}

// Whether the call is to go ahead.
bool misbehave(Unruly& self, const opcert_call* call) {
  const std::string& how = self.how;
  if (how == "segfault") std::raise(SIGSEGV);
  if (how == "exit") std::exit(0);
  if (how == "hang") sleep_for_ever();
  if (how == "spawn") spawn_and_hang(self.file);
  if (how == "garble") write_to_every_socket();
  if (how == "leak") take_memory(8 << 20);
  if (how == "scratch") {
    take_memory(128 << 20);
    std::this_thread::sleep_for(200ms);
  }
  if (how == "late_fault") self.device_broken = true;
  if (how == "chatter") print_much();
  if (how == "chatter" || (how == "once" && std::remove(self.file.c_str()) == 0)) std::abort();
  if (how == "hog") {
    for (int i = 0; i < 32; ++i) take_memory(16 << 20);
    sleep_for_ever();
  }
  if (how == "compile") {
    call->pause_clock(call, 1);
    std::this_thread::sleep_for(800ms);
    call->pause_clock(call, 0);
  }
  if (how == "orphan") {
    if (fork() == 0) sleep_for_ever();  // keeps the socket open
    std::abort();
  }
  if (how == "stale") {
    const int rank = call->inputs[0].tensor->dl.ndim;
    return self.last_rank < 0 ? (self.last_rank = rank, true) : self.last_rank == rank;
  }
  return how != "refuse";
}

opcert_status run(void* state, const opcert_call* call) {
  auto& self = *static_cast<Unruly*>(state);
  const bool marked = call->input_count > 0 && call->inputs[0].tensor->dl.dtype.code == kDLFloat &&
                      call->inputs[0].tensor->dl.dtype.bits == 64;
  if (self.how == "slow") std::this_thread::sleep_for(5ms);
  if (self.how == "refuse_all" || (marked && !misbehave(self, call))) return OPCERT_REFUSED;
  const opcert_backend* host = opcert::host_builtin().backend;
  return host->run(host->state, call);
}

// A device that, like a GPU, reports a fault only when it is waited for.
constexpr opcert_memory late_memory{
    .struct_size = sizeof(opcert_memory),
    .allocate = [](void*, std::uint64_t bytes) { return std::malloc(bytes + 1); },
    .free = [](void*, void* handle) { std::free(handle); },
    .write =
        [](void*, void* handle, const void* source, std::uint64_t bytes) {
          if (bytes > 0) std::memcpy(handle, source, bytes);
          return OPCERT_OK;
        },
    .read =
        [](void*, void* handle, void* target, std::uint64_t bytes) {
          if (bytes > 0) std::memcpy(target, handle, bytes);
          return OPCERT_OK;
        },
    .synchronize =
        [](void* state) {
          return static_cast<Unruly*>(state)->device_broken ? OPCERT_FAILED : OPCERT_OK;
        }};

opcert::workers::LoadedBackend load(const std::string& name) {
  const std::size_t colon = name.find(':');
  const auto self = std::make_shared<Unruly>();
  self->how = name.substr(0, colon);
  self->file = name.substr(colon + 1);
  if (self->how == "load_error") throw opcert::Error("the licence has run out");
  if (self->how == "load_hang") sleep_for_ever();
  if (self->how == "load_crash") {
    std::puts("no driver");
    std::abort();
  }
  opcert_backend table = *opcert::host_builtin().backend;
  table.state = self.get();
  table.run = run;
  table.supports = [](void*, const char* op, opcert_domain*) -> std::int32_t {
    return std::strcmp(op, "round") == 0 || std::strcmp(op, "roll") == 0;
  };
  if (self->how == "scratch") {
    table.supports = [](void*, const char* op, opcert_domain*) -> std::int32_t {
      return std::strcmp(op, "mm") == 0;
    };
  }
  if (self->how == "late_fault") {
    table.memory_kind = OPCERT_MEMORY_OWN;
    table.memory = &late_memory;
    table.flags = 0;
  }
  return {opcert::Backend(&table, self), opcert::Catalogue::builtin()};
}

}  // namespace

int main() {
  if (opcert::workers::supervise(fork)) opcert::workers::serve(load);
}
