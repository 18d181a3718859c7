// The commands. Each returns the exit status, and throws Error for what it cannot do.
#pragma once

#include <opcert/harness/cli/arguments.h>
#include <opcert/harness/policy/settings.h>

#include <filesystem>

namespace opcert {

struct Invocation {
  Arguments arguments;
  std::filesystem::path config;  // the file that was read, if any
  Settings settings;             // the flags, over that file
};

int run_command(const Invocation& invocation);  // run, fuzz and replay
int sweep_command(const Invocation& invocation);
int bench_command(const Invocation& invocation);
int list_command(const Invocation& invocation);
int report_command(const Invocation& invocation);

}  // namespace opcert
