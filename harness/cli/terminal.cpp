#include <opcert/harness/cli/terminal.h>

#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace opcert {
namespace {

std::string_view environment(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

// The errno of the first write to stdout that failed.
int& output_error() {
  static int error = 0;
  return error;
}

void put(std::string_view text, std::FILE* stream) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

}  // namespace

void reserve_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // It gets the lowest free number. Writing to it fails, as it did while it was closed.
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }
}

void print(std::string_view text) {
  put(text, stdout);
  if (std::ferror(stdout) != 0 && output_error() == 0) output_error() = errno;
}

std::string output_problem() {
  print("");
  // A reader such as `head` has seen all that it wants.
  if (output_error() == 0 || output_error() == EPIPE) return "";
  return "cannot write to standard output: " + std::generic_category().message(output_error());
}

void print_error(std::string_view message) {
  while (message.ends_with('\n')) message.remove_suffix(1);
  put(strfmt("opcert: {}\n", printable_lines(message)), stderr);
}

bool wants_colour() { return is_terminal(STDOUT_FILENO) && environment("NO_COLOR").empty(); }

}  // namespace opcert
