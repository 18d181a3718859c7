// The fault zoo: kernels that are wrong as real ones have been, and what opcert has to say of each.
#pragma once

#include <opcert/harness/judge/outcome.h>
#include <opcert/specs/plan/plan.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "zoo/job.h"

namespace opcert::zoo {

struct Specimen {
  std::string_view name;
  std::string_view op;
  std::string_view bug_class;
  std::string_view fault;  // in words
  void (*kernel)(Job& job) = nullptr;

  // The kind that one finding must have; then those that the same fault may also show as, such as
  // a stray read where a wrong stride leads outside the storage. None for a kernel that is right.
  std::vector<Kind> kinds;
  // What the fault needs, as read from the kernel, for that finding's diagnosis to be compared
  // with. An item is a condition of known failures ("keys>64"), "dtypes=f16,bf16", "dtypes!=c128",
  // or words of the diagnosis that no condition stands for ("equal values"). "a|b" may be said in
  // either way, and "?a" is true too but may go unsaid.
  std::vector<std::string_view> trigger;
  std::int64_t most_elements = 8;    // in any operand of its smallest case
  Profile profile = Profile::quick;  // the first that exposes it
  opcert_domain domain{};
};

// One function per file of faults/.
std::vector<Specimen> argument_faults();
std::vector<Specimen> attention_faults();
std::vector<Specimen> combination_faults();
std::vector<Specimen> dense_faults();
std::vector<Specimen> dispatch_faults();
std::vector<Specimen> execution_faults();
std::vector<Specimen> fast_path_faults();
std::vector<Specimen> index_faults();
std::vector<Specimen> layer_faults();
std::vector<Specimen> layout_faults();
std::vector<Specimen> moment_faults();
std::vector<Specimen> pointwise_faults();
std::vector<Specimen> precision_faults();
std::vector<Specimen> row_faults();
std::vector<Specimen> size_faults();
std::vector<Specimen> thread_faults();
std::vector<Specimen> trigger_faults();
std::vector<Specimen> value_faults();
std::vector<Specimen> unusual_kernels();

const std::vector<Specimen>& specimens();
const Specimen* find_specimen(std::string_view name);

// As a backend's `run`.
opcert_status run_specimen(const Specimen& specimen, const opcert_call& call);

// Names the specimen that the plug-in serves.
inline constexpr const char* specimen_variable = "OPCERT_ZOO";

}  // namespace opcert::zoo
