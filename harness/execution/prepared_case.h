// A case made ready to run: checked, measured, and with its values generated.
#pragma once

#include <opcert/harness/judge/catalogue.h>
#include <opcert/harness/judge/outcome.h>
#include <opcert/harness/memory/block.h>

#include <memory>
#include <vector>

namespace opcert::detail {

// Where a backend's tensors live.
struct Target {
  Runtime& runtime;
  bool guard_pages;           // whether placements and sparse storages can be honoured
  std::int64_t memory_limit;  // as in ExecutorOptions
  bool asks_device = true;    // for its free memory, which only the backend's thread may do

  // Throws NoRoom unless that much more memory may be taken on the host and on the device.
  void require(double host_bytes, double device_bytes) const;
};

// What a call is made for. Only in the first may opcert's checks slow or steer the kernel.
enum class CallPurpose : std::uint8_t {
  checked,
  timed,     // results that the backend returns are dropped
  rejudged,  // as it was timed, but with its results
};

struct PreparedCase {
  // Throws Error for a malformed case. Allocates nothing large.
  PreparedCase(const Case& the_case, std::int64_t position, const Op& the_op,
               Accuracy how_accurate);

  // Plans the blocks, then generates the values. Throws NoRoom, before it takes much memory.
  void prepare(const Target& target, std::int64_t alignment);

  // Works out what the reference expects, if no result has more elements than that. It then serves
  // every call of this prepared case.
  void foresee(std::int64_t most);

  // Where a result is to be found after the call, unless the backend returns memory of its own.
  struct Slot {
    int operand;  // -1 if the call returns it
    int block;
    Layout layout;
  };

  bool is_judged() const {
    return inference.validity == Validity::valid || inference.validity == Validity::optional;
  }
  bool is_written(int operand) const;
  Call reference_call() const;
  double operations() const;  // of a valid call, as its op counts them; 0 if it does not
  // The operand by which a block is known, or -1: one that is written, else the first.
  int operand_of(int block) const;
  std::string result_name(int result) const;

  const Case* test;
  std::int64_t index;  // among the cases given to the executor
  const Op* op;
  Accuracy accuracy;
  OwnAccuracy own_accuracy;
  std::uint64_t poison_seed;
  Inference inference;
  Attrs attrs;

  std::vector<BlockPlan> blocks;  // the storages, then the results of a `new` call
  std::vector<int> block_of;      // by operand; -1 for what is no tensor
  std::vector<Slot> slots;        // by result
  std::vector<Values> values;
  std::vector<Expected> expected;  // by result, or empty
  std::int64_t arena_bytes = 0;
  std::int64_t weight = 0;  // in a batch: its blocks, or its values if those take more
  CallPurpose purpose = CallPurpose::checked;
  double device_bytes = 0;
  int own_mappings = 0;  // blocks that lie against guard pages
  bool sparse = false;

  struct Earlier {
    Outcome outcome;
    std::unique_ptr<PreparedCase> prepared;
  };
  std::vector<Earlier> before;  // empty unless the earlier calls were prepared with this one
};

using PreparedCases = std::span<const PreparedCase* const>;

// Passed or failed: whichever is the graver. `first` wins a tie.
const Outcome& graver(const Outcome& first, const Outcome& second);

// In a message, of a call with `count` results: "the result", "scales" or "result 1".
std::string result_name(const OpSpec& op, int result, std::int64_t count);
// The operands' names; then those of the results, if the op names several.
std::vector<std::string> names_in_finding(const OpSpec& op, const Case& test);

}  // namespace opcert::detail
