#include <opcert/harness/cli/arguments.h>

#include <opcert/harness/cli/terminal.h>
#include <opcert/harness/support/version.h>
#include <opcert/specs/error.h>
#include <opcert/specs/strfmt.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <sstream>

namespace opcert {
namespace {

enum CommandBit : std::uint8_t {
  in_run = 1,
  in_fuzz = 2,
  in_replay = 4,
  in_list = 8,
  in_sweep = 16,
  in_bench = 32,
  in_report = 64,
  in_check = 128
};
constexpr int in_runs = in_run | in_fuzz | in_replay;
constexpr int in_measures = in_sweep | in_bench;
constexpr int in_tests = in_runs | in_measures;

struct CommandInfo {
  const char* name;
  CommandBit bit;
  const char* help;
  const char* words = nullptr;
  const char* words_help = nullptr;
};

constexpr auto command_table = std::to_array<CommandInfo>({
    {"run", in_run, "Run the conformance suite"},
    {"fuzz", in_fuzz, "Run random cases"},
    {"replay", in_replay, "Run the cases of case files", "FILE", "Case files, or folders of them"},
    {"check", in_check, "Check answers to KernelBench, FlashInfer-Bench and SOL-ExecBench problems",
     "PROBLEM_AND_ANSWER", "PROBLEM.py ANSWER.py, DEFINITION.json SOLUTION.json, or two folders"},
    {"sweep", in_sweep, "Run unary ops on every bit pattern of f16, bf16 and f32"},
    {"bench", in_bench, "Time kernels beside the device's copy rate", "FILE",
     "Case files, or folders of them (default: the built-in workloads)"},
    {"list", in_list, "List the ops or the backends", "WHAT", "ops or backends"},
    {"report", in_report, "Show, verify, merge or compare stored reports", "ACTION",
     "show REPORT, verify REPORT, merge REPORT... or diff BEFORE AFTER"},
});

struct FlagInfo {
  const char* name;
  std::string_view value;  // empty for a switch; in brackets if optional; "A,B" for a list
  int commands;
  const char* help;
};

constexpr auto flag_table = std::to_array<FlagInfo>({
    {"backend", "B", in_tests | in_list,
     "cuda, host, LIB.so, torch:DEVICE or python:FILE (default: cuda on a GPU, else host)"},
    {"import", "A,B", in_tests | in_list,
     "Python modules to load first, such as a device's extension"},
    {"profile", "NAME", in_run, "quick, standard (default) or full"},
    {"shard", "I/N", in_run, "Run part I of N, counting from 0 (default: from Slurm or MPI)"},
    {"case", "A,B", in_run, "Run only the cases with these addresses, such as OP/pairs/3fa9c1d2"},
    {"resume", "", in_run, "Go on with the run that was killed or stopped in the folder of --out"},
    {"seconds", "N", in_run | in_fuzz | in_measures,
     "Stop after this long (fuzz without --cases: 60)"},
    {"cases", "N", in_fuzz, "Stop after this many cases"},
    {"grad", "", in_run, "Also check each op's gradients, on a Python backend"},
    {"small", "", in_fuzz, "Keep to rank 3 and extents of 1 to 8"},
    {"ops", "A,B", in_tests, "Only these ops"},
    {"dtypes", "A,B", in_tests, "Only these dtypes"},
    {"accuracy", "NAME", in_tests | in_check, "strict (default) or fast"},
    {"probe-outside", "", in_runs, "Also try calls outside the domain; report the silently wrong"},
    {"seed", "N", in_runs, "The seed of generated cases (run: fixed; fuzz: drawn)"},
    {"jobs", "N", in_runs, "Worker processes (default: by machine and backend)"},
    {"timeout", "SECONDS", in_tests, "A case that takes longer is a hang (default: 10)"},
    {"out", "DIR", in_tests | in_check, "The folder for reports and findings (default: out)"},
    {"fail-on", "SEVERITY", in_tests,
     "memory, value, refusal or pedantic (default); milder passes"},
    {"known", "FILE", in_tests | in_check, "Accept the known failures in this TOML file"},
    {"write-known", "[FILE]", in_runs | in_check,
     "Add the findings to FILE (default: --known, or known.toml)"},
    {"workloads", "FILE", in_check, "A definition's workloads (default: those beside it, if any)"},
    {"reduced", "", in_check, "Reduce a large problem even if its declared size could be run"},
    {"beyond", "MODE", in_check, "Other shapes, layouts and values: show (default), fail or skip"},
    {"fail-on", "SEVERITY", in_check, "memory, value, refusal (default) or pedantic"},
    {"profile", "NAME", in_check, "quick (default), standard or full"},
    {"seconds", "N", in_check, "Stop each run of an answer after this long (beyond: 30)"},
    {"seed", "N", in_check, "The seed of the values"},
    {"jobs", "N", in_check, "Worker processes for the calls beyond the problem (default: 1)"},
    {"timeout", "SECONDS", in_check, "A call that takes longer is a hang (default: 30)"},
    {"against", "B", in_measures, "A second backend, to be shown beside the first"},
    {"range", "LOW:HIGH", in_sweep, "Only inputs in this range, such as -1:1 or 0:inf"},
    {"attrs", "A,B", in_sweep, "Attributes as NAME=VALUE, for the ops that have them"},
    {"call", "FORM", in_sweep, "out, inplace or new (default: the first that the backend has)"},
    {"seed", "N", in_sweep, "The seed of each call, which chooses among Triton's configurations"},
    {"seed", "N", in_bench, "Added to the seeds of generated data"},
    {"jobs", "N", in_measures, "Threads that judge (default: all cores)"},
    {"config", "FILE", in_tests | in_list | in_check,
     "Default options (default: the nearest opcert.toml)"},
    {"no-config", "", in_tests | in_list | in_check, "Do not read opcert.toml"},
    {"json", "", in_list, "Print JSON"},
    {"markdown", "", in_list, "Print the catalogue of ops as a Markdown page"},
    {"out", "DIR", in_report, "merge, show: where to write the report's files (merge: out)"},
    {"verdicts", "", in_report, "show: print only the verdicts"},
    {"backend", "B", in_report, "verify: also run passed cases again, on this backend"},
    {"import", "A,B", in_report, "verify: Python modules to load first"},
    {"sample", "N|all", in_report, "verify: how many cases to run again (default: 2000)"},
    {"seed", "N", in_report, "verify: the seed that draws them (default: drawn)"},
    {"jobs", "N", in_report, "verify: worker processes"},
    {"timeout", "SECONDS", in_report, "verify: a case that takes longer is a hang (default: 10)"},
});

void add_command(CLI::App& app, const CommandInfo& info, std::vector<std::string>& words) {
  // Extras are let through, to be refused with the nearest name.
  CLI::App* command = app.add_subcommand(info.name, info.help)->allow_extras();
  if (info.words != nullptr) command->add_option(info.words, words, info.words_help)->type_name("");
  for (const FlagInfo& flag : flag_table) {
    if ((flag.commands & info.bit) == 0) continue;
    const std::string dashed = strfmt("--{}", flag.name);
    if (flag.value.empty()) {
      command->add_flag(dashed)->description(flag.help)->disable_flag_override();
      continue;
    }
    CLI::Option* option = command->add_option(dashed)->description(flag.help);
    if (flag.value.starts_with('[')) option->expected(0, 1);
    option->option_text(std::string(flag.value))->take_all();
  }
}

[[noreturn]] void refuse_word(const CommandInfo& info, const std::string& word) {
  if (!word.starts_with('-')) {
    throw Error(strfmt("unexpected argument \"{}\"; see opcert {} --help", word, info.name));
  }
  const std::string given = word.substr(0, word.find('='));
  std::vector<std::string> known{"--help"};
  for (const FlagInfo& flag : flag_table) {
    const std::string dashed = strfmt("--{}", flag.name);
    if (dashed == given) throw Error(strfmt("{} is no flag of opcert {}", given, info.name));
    if ((flag.commands & info.bit) != 0) known.push_back(dashed);
  }
  throw Error(unknown_name("flag", given, known));
}

// Nothing for --help and --version.
const CommandInfo* find_command(const std::string& word) {
  std::vector<std::string> names;
  for (const CommandInfo& info : command_table) {
    if (word == info.name) return &info;
    names.emplace_back(info.name);
  }
  if (word == "-h" || word == "--help" || word == "--version") return nullptr;
  if (!word.starts_with('-')) throw Error(unknown_name("command", word, names));
  throw Error(strfmt("a command comes first ({}); {}", join(names, ", "),
                     unknown_name("flag", word, {"--help", "--version"})));
}

}  // namespace

std::optional<Arguments> parse_arguments(int argc, const char* const* argv) {
  CLI::App app("Tests tensor kernels, and gives the smallest call that shows each fault.",
               "opcert");
  app.set_version_flag("--version", strfmt("opcert {}", version()));
  app.require_subcommand(0, 1);
  app.footer("Exit status: 0 passed, 1 a finding, 2 the run could not be done.");
  Arguments arguments;
  for (const CommandInfo& info : command_table) add_command(app, info, arguments.words);
  if (argc < 2) throw Error("a command is needed\n\n" + app.help());

  const CommandInfo* info = find_command(argv[1]);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& answer) {
    std::ostringstream text;
    app.exit(answer, text);
    print(text.str());
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw Error(error.what());
  }
  if (info == nullptr) throw Error("a command is needed");

  const CLI::App* command = app.get_subcommand(info->name);
  for (const std::string& word : command->remaining()) {
    if (word != "--") refuse_word(*info, word);
  }
  arguments.program = argv[0];
  arguments.command = info->name;
  for (const FlagInfo& flag : flag_table) {
    const CLI::Option* option = command->get_option_no_throw(strfmt("--{}", flag.name));
    if ((flag.commands & info->bit) == 0 || option == nullptr || option->empty()) continue;
    // Lists add up; of any other flag that is given twice, the last counts.
    const std::vector<std::string>& values = option->results();
    arguments.flags[flag.name] = flag.value == "A,B" ? join(values, ",") : values.back();
  }
  return arguments;
}

}  // namespace opcert
