// A backend's conformance cases and fuzzing, run in this process, with findings as text.
#pragma once

#include <opcert/harness/judge/outcome.h>
#include <opcert/harness/plugin/plugin.h>
#include <opcert/specs/plan/plan.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace opcert {

// A plug-in in C++, the table of one in C, or "host", "cuda" or the path of a shared library.
using BackendSource = std::variant<Plugin, const opcert_backend*, std::string>;

struct SuiteOptions {
  std::vector<std::string> ops;  // empty for all that the backend has
  DTypeSet dtypes = known_dtypes;
  Profile profile = Profile::standard;
  std::int64_t fuzz_cases = 1000;  // for each op
  Accuracy accuracy = Accuracy::strict;
  Severity fail_on = Severity::pedantic;
  std::filesystem::path findings = "opcert-findings";  // for a case file of each; empty for none
  std::filesystem::path known;                         // a known-failures file; empty for none
  std::optional<double> seconds;                       // for each test, shrinking included
  bool fail_on_unsupported = false;  // every call in the domain has to be implemented
};

struct SuiteResult {
  std::int64_t passed = 0;
  std::int64_t failed = 0;
  std::int64_t known = 0;
  std::int64_t not_run = 0;           // unsupported, or too large for the machine
  std::vector<std::string> failures;  // findings, or why nothing could be shown
  std::vector<std::string> warnings;  // findings milder than `fail_on`
  std::string skipped;                // if not empty: the backend needs a GPU, and there is none
};

// Copies share one backend, which is started when it is first needed. Nothing here throws Error:
// what goes wrong is among a result's failures.
class Suite {
 public:
  explicit Suite(BackendSource backend, SuiteOptions options = {});

  // Never empty, so that a backend without ops fails a test and does not just have none.
  std::vector<std::string> ops() const;

  // `label` starts the names of the findings' files.
  SuiteResult conform(const std::string& op, const std::string& label) const;
  SuiteResult fuzz(const std::string& op, std::uint64_t seed, const std::string& label) const;

  SuiteResult replay(const std::filesystem::path& case_file) const;

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;
};

namespace detail {
// Up to 1.11, GoogleTest has `drawn` a seed only if it shuffles. `given` is its flag. Never 0.
int fuzz_seed(int drawn, int given);
}  // namespace detail

}  // namespace opcert
