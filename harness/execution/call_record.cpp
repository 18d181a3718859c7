#include <opcert/harness/execution/call_record.h>

#include <opcert/harness/execution/column_judge.h>
#include <opcert/harness/judge/judge.h>
#include <opcert/harness/memory/loader.h>
#include <opcert/kernels/host/errors.h>
#include <opcert/specs/signature/signature.h>
#include <opcert/specs/strfmt.h>

namespace opcert::detail {
namespace {

std::string with_reason(std::string_view what, const std::string& reason) {
  return reason.empty() ? std::string(what) : strfmt("{}: {}", what, reason);
}

// Whether the reference needs little more than a range's share of the inputs for that range.
bool has_local_reference(const Op& op) {
  const auto is_index = [](const Param& param) { return param.role == Role::index; };
  const Signature* signature = op.spec.signature.get();
  const auto is_batched = [](const Operand& input) { return input.shape.batched; };
  const auto is_summed = [](const Dim& dim) { return dim.role == DimRole::summed; };
  if (signature != nullptr && (std::ranges::any_of(signature->dims, is_summed) ||
                               std::ranges::none_of(signature->inputs, is_batched))) {
    return false;
  }
  return std::ranges::none_of(op.spec.params, is_index);
}

Outcome judge_results(const CallRecord& record, Blocks blocks, ThreadPool* pool) {
  const PreparedCase& prepared = *record.prepared;
  if (!prepared.is_judged()) return {};

  std::vector<Observed> observed(prepared.slots.size());
  for (std::size_t result = 0; result < observed.size(); ++result) {
    const CallRecord::Delivery& delivery = record.deliveries[result];
    if (delivery.copy) {
      observed[result] = {[&copy = *delivery.copy](std::int64_t begin, std::int64_t count) {
                            return copy.slice(begin, count);
                          },
                          delivery.poison};
      continue;
    }
    const PreparedCase::Slot& slot = prepared.slots[result];
    const Block& block = blocks[record.first_block + slot.block];
    observed[result].read = [&block, &slot](std::int64_t begin, std::int64_t count) {
      return block.gather(slot.layout, begin, count);
    };
    const bool held_values = slot.operand >= 0 && slot.operand < std::ssize(prepared.test->inputs);
    if (!held_values) observed[result].poison = block.plan->poison.element(block.plan->dtype);
  }
  // A failure is judged again as it lies, so that it names the right elements.
  if (const std::optional<int> dim = dim_of_columns(prepared)) {
    const std::optional<Array>& copy = record.deliveries[0].copy;
    const PreparedCase::Slot& slot = prepared.slots[0];
    Outcome outcome = judge_columns(
        prepared, *dim, copy ? copy->data() : blocks[record.first_block + slot.block].image,
        copy ? Layout::row_major(slot.layout.shape) : slot.layout, observed[0].poison, pool);
    outcome.judged = true;
    if (outcome.passed()) return outcome;
  }
  Outcome outcome =
      judge(prepared.op->reference, prepared.reference_call(), observed,
            {prepared.expected, pool, has_local_reference(*prepared.op), prepared.operations()});
  outcome.judged = std::ranges::any_of(prepared.inference.results, [](const ResultSpec& result) {
    return result.shape.product() > 0;
  });
  return outcome;
}

Outcome missing_result(const CallRecord& record) {
  const PreparedCase& prepared = *record.prepared;
  if (prepared.purpose == CallPurpose::timed) return {};
  for (int result = 0; result < std::ssize(prepared.slots); ++result) {
    if (prepared.slots[result].operand >= 0 || record.deliveries[result].made) continue;
    return Outcome::failure(Kind::wrong_shape, strfmt("{} was neither requested nor returned",
                                                      prepared.result_name(result)));
  }
  return {};
}

// Erases every view on the way.
Outcome compare_inputs(const CallRecord& record, Blocks blocks, bool untouched, ThreadPool* pool) {
  const PreparedCase& prepared = *record.prepared;
  const Case& test = *prepared.test;
  const auto block_of = [&](int operand) -> const Block& {
    return blocks[record.first_block + prepared.block_of[operand]];
  };
  const auto erase = [&](bool written) {
    for (int operand = 0; operand < test.operand_count(); ++operand) {
      if (prepared.block_of[operand] < 0 || prepared.is_written(operand) != written) continue;
      block_of(operand).erase(test.operand(operand).layout, pool);
    }
  };
  // Which inputs an op updates is known only for its valid calls.
  const bool accepted_invalid =
      prepared.inference.validity == Validity::invalid && record.status == OPCERT_OK;

  std::vector<bool> has_written_view(prepared.blocks.size());
  for (int operand = 0; operand < test.operand_count(); ++operand) {
    const int block = prepared.block_of[operand];
    if (block >= 0 && prepared.is_written(operand)) has_written_view[block] = true;
  }

  Outcome outcome;
  if (!untouched) erase(true);
  for (int input = 0; input < std::ssize(test.inputs) && !outcome.failed(); ++input) {
    if (prepared.block_of[input] < 0) continue;
    if (!untouched && (accepted_invalid || prepared.is_written(input))) continue;
    const Block& block = block_of(input);
    const bool partly_erased = !untouched && has_written_view[prepared.block_of[input]];
    const Values& values = prepared.values[input];
    if (const auto change =
            first_difference(block, test.inputs[input].layout, values, partly_erased, pool)) {
      outcome =
          Outcome::failure(Kind::input_modified,
                           describe(*change, operand_name(prepared.op->spec, test, input), values));
      outcome.operand = input;
    }
  }
  if (untouched) erase(true);
  erase(false);
  return outcome;
}

// The access that lies nearest to any of the record's blocks.
class NearestStray {
 public:
  void offer(int block, const Stray& stray) {
    reaches_far_ = reaches_far_ || stray.leaves_band;
    // Outputs come last, and are the likelier source.
    if (block_ >= 0 && stray.remoteness() > stray_.remoteness()) return;
    block_ = block;
    stray_ = stray;
  }
  bool reaches_far() const { return reaches_far_; }

  Outcome outcome(const CallRecord& record, Blocks blocks, Kind kind) const {
    if (block_ < 0) return {};
    const PreparedCase& prepared = *record.prepared;
    const int own = block_ - record.first_block;
    const int operand = block_ < record.first_extra ? prepared.operand_of(own) : -1;
    std::string name = !blocks[block_].plan->wanted ? "scratch memory" : "a requested result";
    if (operand >= 0) {
      name = operand_name(prepared.op->spec, *prepared.test, operand);
    } else if (block_ < record.first_extra) {
      const auto slot = std::ranges::find(prepared.slots, own, &PreparedCase::Slot::block);
      name = prepared.result_name(static_cast<int>(slot - prepared.slots.begin()));
    }
    Outcome outcome = Outcome::failure(
        kind, describe(stray_, kind == Kind::stray_write ? "wrote" : "read", name));
    outcome.operand = operand;
    return outcome;
  }

 private:
  int block_ = -1;
  Stray stray_;
  bool reaches_far_ = false;
};

}  // namespace

Outcome judge_status(const CallRecord& record) {
  const Inference& inference = record.prepared->inference;
  const bool invalid = inference.validity == Validity::invalid;
  const auto accepted = [&] {
    return Outcome::failure(Kind::accepted_invalid,
                            with_reason("accepted an invalid call", inference.reason));
  };
  // After a null from opcert, the backend's status says nothing about the backend.
  if (record.request_denied && !invalid) return record.bad_result;
  if (record.request_denied && record.status != OPCERT_REFUSED) return accepted();
  if (!record.no_room.empty() && !record.bad_result.failed() &&
      (record.status != OPCERT_OK ||
       !std::ranges::all_of(record.deliveries, &CallRecord::Delivery::made))) {
    return {.status = Status::not_run, .message = record.no_room};
  }
  switch (record.status) {
    case OPCERT_OK:
      if (invalid) return accepted();
      if (record.bad_result.failed()) return record.bad_result;
      return missing_result(record);
    case OPCERT_REFUSED:
      if (inference.validity != Validity::valid) return {};
      return Outcome::failure(Kind::refused_valid,
                              with_reason("refused a valid call", record.message));
    case OPCERT_UNSUPPORTED:
      return {.status = Status::unsupported,
              .message = with_reason("the backend does not support it", record.message)};
    case OPCERT_BAD_RESULT:
    case OPCERT_BAD_DTYPE:
      if (invalid) return accepted();
      return Outcome::failure(
          record.status == OPCERT_BAD_DTYPE ? Kind::wrong_dtype : Kind::wrong_shape,
          record.message.empty() ? "the result is no tensor on this device" : record.message);
    case OPCERT_FAILED:
      // Operands that overlap make any kernel race, and the values are then left open.
      if (inference.validity == Validity::unspecified &&
          record.message.starts_with(host::race_prefix)) {
        return {};
      }
      return Outcome::failure(Kind::crash, with_reason("the backend failed", record.message));
    default:
      return Outcome::failure(Kind::crash,
                              strfmt("the backend returned the unknown status {}", record.status));
  }
}

CallOutcome inspect_memory(const CallRecord& record, Blocks blocks, bool untouched,
                           ThreadPool* pool) {
  const Outcome inputs = compare_inputs(record, blocks, untouched, pool);
  const auto& caught = record.caught;
  NearestStray writes;
  NearestStray reads;
  const auto look_at = [&](int index) {
    const Block& block = blocks[index];
    if (const std::optional<Stray> stray = block.damage(pool)) writes.offer(index, *stray);
    if (!caught) return;
    Stray stray = block.locate(address_of(caught->trap.address) - address_of(block.device));
    stray.leaves_band = true;
    (caught->trap.write ? writes : reads).offer(index, stray);
  };
  for (int i = 0; i < std::ssize(record.prepared->blocks); ++i) look_at(record.first_block + i);
  for (int index = record.first_extra; index < record.end_extra; ++index) look_at(index);

  const Outcome written = writes.outcome(record, blocks, Kind::stray_write);
  const Outcome read = reads.outcome(record, blocks, Kind::stray_read);
  return {graver(graver(written, read), inputs), writes.reaches_far()};
}

CallOutcome inspect(CallRecord& record, Blocks blocks, ThreadPool* pool) {
  Outcome answer = judge_status(record);
  if (answer.passed() && record.status == OPCERT_OK) answer = judge_results(record, blocks, pool);
  CallOutcome call_outcome = inspect_memory(record, blocks, false, pool);
  if (&graver(answer, call_outcome.outcome) == &answer) call_outcome.outcome = std::move(answer);
  for (Note& note : record.notes) call_outcome.outcome.notes.push_back(std::move(note));
  return call_outcome;
}

}  // namespace opcert::detail
