// The options of a run, whether they come from flags or from a project's opcert.toml.
#pragma once

#include <opcert/harness/records/options.h>
#include <opcert/harness/records/report.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace opcert {

struct Settings {
  RunOptions run;  // its `work` and `seed` are for the command to choose, from those below
  PlanWork plan;
  FuzzWork fuzz;
  std::optional<std::uint64_t> seed;
  Severity fail_on = Severity::pedantic;
  std::filesystem::path out = "out";
  std::filesystem::path known;  // empty for none
};

// Sets what the flag --`name` sets. Throws Error, with the cause, for a value that it cannot take.
void apply_setting(Settings& settings, std::string_view name, std::string_view text);

// Applies the text of an opcert.toml, whose paths are relative to `file`. Throws Error with the
// file, the line and the cause.
void apply_config(Settings& settings, std::string_view toml, const std::filesystem::path& file);

}  // namespace opcert
