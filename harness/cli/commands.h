// The commands. Each returns the exit status, and throws Error for what it cannot do.
#pragma once

#include <opcert/harness/cli/arguments.h>
#include <opcert/harness/policy/settings.h>
#include <opcert/harness/report/text/run_record.h>

#include <filesystem>

namespace opcert {

struct Invocation {
  Arguments arguments;
  std::filesystem::path config;  // the file that was read, if any
  Settings settings;             // the flags, over that file
};

int run_command(const Invocation& invocation);  // run, fuzz and replay
int check_command(const Invocation& invocation);
int sweep_command(const Invocation& invocation);
int bench_command(const Invocation& invocation);
int list_command(const Invocation& invocation);
int report_command(const Invocation& invocation);

// A run, with its files written. `talk` says whether it prints what run_command does.
enum class Talk : std::uint8_t { none, all };
RunRecord recorded_run(const Invocation& invocation, Talk talk);

}  // namespace opcert
