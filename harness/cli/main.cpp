// The opcert program.
#include <opcert/harness/cli/commands.h>
#include <opcert/harness/cli/config.h>
#include <opcert/harness/cli/ranks.h>
#include <opcert/harness/cli/terminal.h>
#include <opcert/harness/policy/decision.h>
#include <opcert/harness/policy/toml_file.h>
#include <opcert/harness/workers/worker_process.h>
#include <opcert/specs/strfmt.h>

#include <set>

namespace opcert {
namespace {

constexpr std::string_view worker_argument = "worker";
constexpr double answer_timeout = 30;  // a declared call is no small case

Invocation resolve(const Arguments& arguments) {
  Invocation invocation{.arguments = arguments, .config = config_file(arguments)};
  Settings& settings = invocation.settings;
  if (arguments.command == "check") {
    settings.fail_on = Severity::refusal;
    settings.plan.profile = Profile::quick;
    settings.run.timeout = answer_timeout;
  }
  if (!invocation.config.empty()) {
    apply_config(settings, read_toml_text(invocation.config), invocation.config);
  }
  const bool has_files = arguments.command == "bench" && !arguments.words.empty();
  // Cases that are asked for by name run, whatever the project usually tests. But an address counts
  // in the plan of the usual dtypes.
  if (arguments.command == "replay" || has_files) settings.run.dtypes = known_dtypes;
  if (arguments.command == "replay" || has_files || arguments.has("case")) settings.run.ops.clear();

  const std::set<std::string> not_settings{
      "config",  "no-config", "write-known", "json", "markdown",  "resume",  "sample", "verdicts",
      "against", "range",     "attrs",       "call", "workloads", "reduced", "beyond", "grad"};
  for (const auto& [flag, value] : arguments.flags) {
    try {
      if (!not_settings.contains(flag)) apply_setting(settings, flag, value);
    } catch (const Error& error) {
      throw Error(strfmt("--{}: {}", flag, error.what()));
    }
  }
  share_among_ranks(invocation);
  // The real path, so that workers have this program's name in `ps` and in debuggers.
  settings.run.worker_command = {std::filesystem::read_symlink("/proc/self/exe").string(),
                                 std::string(worker_argument)};
  return invocation;
}

// The status of a command whose result is what it prints.
int printed(int status) {
  if (const std::string problem = output_problem(); !problem.empty()) throw Error(problem);
  return status;
}

int dispatch(int argc, const char* const* argv) {
  if (argc == 2 && argv[1] == worker_argument) return workers::worker_main();
  reserve_standard_streams();
  const std::optional<Arguments> arguments = parse_arguments(argc, argv);
  if (!arguments) return printed(exit_passed);
  const Invocation invocation = resolve(*arguments);
  const std::string& command = arguments->command;
  if (command == "report") return printed(report_command(invocation));
  if (command == "list") return printed(list_command(invocation));
  const int status = command == "sweep"   ? sweep_command(invocation)
                     : command == "bench" ? bench_command(invocation)
                     : command == "check" ? check_command(invocation)
                                          : run_command(invocation);
  // These have saved their results, so the status is still theirs.
  if (const std::string problem = output_problem(); !problem.empty()) print_error(problem);
  return status;
}

}  // namespace
}  // namespace opcert

int main(int argc, char** argv) {
  try {
    return opcert::dispatch(argc, argv);
  } catch (const std::exception& error) {
    opcert::print_error(error.what());
    return opcert::exit_not_done;
  }
}
