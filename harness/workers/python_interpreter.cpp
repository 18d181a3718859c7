#include <opcert/harness/workers/python_interpreter.h>

#include <opcert/specs/error.h>
#include <opcert/specs/strfmt.h>

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <sstream>

namespace opcert::python {
namespace {

namespace fs = std::filesystem;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool is_program(const fs::path& file) {
  std::error_code ignored;
  return access(file.c_str(), X_OK) == 0 && !fs::is_directory(file, ignored);
}

bool can_start(const std::string& program) {
  if (program.find('/') != std::string::npos) return is_program(program);
  std::istringstream folders(variable("PATH"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (is_program(fs::path(folder) / program)) return true;
  }
  return false;
}

std::string interpreter() {
  const std::string chosen = variable("OPCERT_PYTHON");
  if (chosen.empty() && !can_start("python3")) {
    throw Error(
        "there is no python3 on the PATH; set OPCERT_PYTHON to an interpreter with PyTorch");
  }
  if (!chosen.empty() && !can_start(chosen)) {
    throw Error(strfmt("OPCERT_PYTHON names {}, but there is no such Python interpreter", chosen));
  }
  return chosen.empty() ? "python3" : chosen;
}

// A wheel has the program inside the package; a build tree and an installation have it in bin/.
fs::path launcher() {
  const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  const fs::path installed = prefix / "lib/opcert/python/opcert";
  for (const fs::path& package : {installed, prefix}) {
    if (fs::exists(package / "_launch.py")) return package / "_launch.py";
  }
  throw Error(strfmt("opcert's Python package is missing: it belongs in {}", installed.string()));
}

bool needs_gradients(const RunOptions& options) {
  std::vector<std::string> names = options.ops;
  if (const auto* plan = std::get_if<PlanWork>(&options.work)) {
    for (const std::string& text : plan->addresses) names.push_back(text.substr(0, text.find('/')));
  } else if (const auto* replay = std::get_if<ReplayWork>(&options.work)) {
    for (const Case& test : replay->cases) names.push_back(test.op);
  }
  return options.gradients || std::ranges::any_of(names, [](const std::string& name) {
           return name.ends_with(gradient_suffix);
         });
}

}  // namespace

std::vector<std::string> worker_command(const RunOptions& options) {
  // It bounds the size of a call of the backend's own ops, and a case may come from any run.
  const auto* plan = std::get_if<PlanWork>(&options.work);
  const bool is_fuzzing = std::holds_alternative<FuzzWork>(options.work);
  const Profile profile = plan != nullptr ? plan->profile
                          : is_fuzzing    ? Profile::standard
                                          : Profile::full;
  // Unbuffered, since what a kernel prints just before it crashes matters most.
  std::vector<std::string> command{interpreter(),
                                   "-u",
                                   launcher().string(),
                                   options.backend,
                                   std::string(name(profile)),
                                   std::to_string(options.seed),
                                   needs_gradients(options) ? "gradients" : "forward"};
  command.insert(command.end(), options.imports.begin(), options.imports.end());
  return command;
}

}  // namespace opcert::python
