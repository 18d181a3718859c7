#include <opcert/harness/execution/attempt.h>

#include <opcert/harness/judge.h>
#include <opcert/harness/memory/loader.h>
#include <opcert/specs/strfmt.h>

namespace opcert::detail {
namespace {

std::string with_reason(std::string_view what, const std::string& reason) {
  return reason.empty() ? std::string(what) : strfmt("{}: {}", what, reason);
}

// Whether the reference needs little more than a range's share of the inputs for that range.
bool has_local_reference(const Op& op) {
  const auto is_index = [](const Param& param) { return param.role == Role::index; };
  return !op.spec.is_product() && std::ranges::none_of(op.spec.params, is_index);
}

Outcome judge_results(const Attempt& attempt, Blocks blocks, Crew* crew) {
  const Trial& trial = *attempt.trial;
  for (int result = 0; result < std::ssize(trial.slots); ++result) {
    if (trial.slots[result].operand >= 0 || attempt.deliveries[result].made) continue;
    return Outcome::failure(Kind::wrong_shape, strfmt("{} was neither requested nor returned",
                                                      trial.result_name(result)));
  }
  if (!trial.is_judged()) return {};

  std::vector<Observed> observed(trial.slots.size());
  for (std::size_t result = 0; result < observed.size(); ++result) {
    const Attempt::Delivery& delivery = attempt.deliveries[result];
    if (delivery.copy) {
      observed[result] = {[&copy = *delivery.copy](std::int64_t begin, std::int64_t count) {
                            return copy.slice(begin, count);
                          },
                          delivery.poison};
      continue;
    }
    const Trial::Slot& slot = trial.slots[result];
    const Block& block = blocks[attempt.first_block + slot.block];
    observed[result].read = [&block, &slot](std::int64_t begin, std::int64_t count) {
      return block.gather(slot.layout, begin, count);
    };
    const bool held_values = slot.operand >= 0 && slot.operand < std::ssize(trial.test->inputs);
    if (!held_values) observed[result].poison = block.plan->poison.element(block.plan->dtype);
  }
  return judge(trial.op->reference, trial.reference_call(), observed,
               {trial.expected, crew, has_local_reference(*trial.op)});
}

// All but memory: the status against the call's validity, and the results.
Outcome judge_answer(const Attempt& attempt, Blocks blocks, Crew* crew) {
  const Inference& inference = attempt.trial->inference;
  const bool invalid = inference.validity == Validity::invalid;
  const auto accepted = [&] {
    return Outcome::failure(Kind::accepted_invalid,
                            with_reason("accepted an invalid call", inference.reason));
  };
  // After a null from opcert, the backend's status says nothing about the backend.
  if (attempt.request_denied && !invalid) return attempt.bad_result;
  if (attempt.request_denied && attempt.status != OPCERT_REFUSED) return accepted();
  if (!attempt.no_room.empty() && !attempt.bad_result.failed() &&
      (attempt.status != OPCERT_OK ||
       !std::ranges::all_of(attempt.deliveries, &Attempt::Delivery::made))) {
    return {.status = Status::not_run, .message = attempt.no_room};
  }
  switch (attempt.status) {
    case OPCERT_OK:
      if (invalid) return accepted();
      if (attempt.bad_result.failed()) return attempt.bad_result;
      return judge_results(attempt, blocks, crew);
    case OPCERT_REFUSED:
      if (inference.validity != Validity::valid) return {};
      return Outcome::failure(Kind::refused_valid,
                              with_reason("refused a valid call", attempt.message));
    case OPCERT_UNSUPPORTED:
      return {.status = Status::unsupported,
              .message = with_reason("the backend does not support it", attempt.message)};
    case OPCERT_BAD_RESULT: {
      if (invalid) return accepted();
      const bool of_dtype = attempt.message.find("dtype") != std::string::npos;
      return Outcome::failure(
          of_dtype ? Kind::wrong_dtype : Kind::wrong_shape,
          attempt.message.empty() ? "the result is no tensor on this device" : attempt.message);
    }
    case OPCERT_FAILED:
      return Outcome::failure(Kind::crash, with_reason("the backend failed", attempt.message));
    default:
      return Outcome::failure(Kind::crash,
                              strfmt("the backend returned the unknown status {}", attempt.status));
  }
}

// Erases every view on the way.
Outcome compare_inputs(const Attempt& attempt, Blocks blocks, bool untouched, Crew* crew) {
  const Trial& trial = *attempt.trial;
  const Case& test = *trial.test;
  const auto block_of = [&](int operand) -> const Block& {
    return blocks[attempt.first_block + trial.block_of[operand]];
  };
  const auto erase = [&](bool written) {
    for (int operand = 0; operand < test.operand_count(); ++operand) {
      if (trial.block_of[operand] < 0 || trial.is_written(operand) != written) continue;
      block_of(operand).erase(test.operand(operand).layout, crew);
    }
  };
  // Which inputs an op updates is known only for its valid calls.
  const bool accepted_invalid =
      trial.inference.validity == Validity::invalid && attempt.status == OPCERT_OK;

  Outcome outcome;
  if (!untouched) erase(true);
  for (int input = 0; input < std::ssize(test.inputs) && !outcome.failed(); ++input) {
    if (trial.block_of[input] < 0) continue;
    if (!untouched && (accepted_invalid || trial.is_written(input))) continue;
    const Block& block = block_of(input);
    const bool partly_erased = !untouched && block.plan->views > 1 &&
                               trial.is_written(trial.operand_of(trial.block_of[input]));
    const Values& values = trial.values[input];
    if (const auto change =
            first_difference(block, test.inputs[input].layout, values, partly_erased, crew)) {
      outcome =
          Outcome::failure(Kind::input_modified,
                           describe(*change, operand_name(trial.op->spec, test, input), values));
      outcome.operand = input;
    }
  }
  if (untouched) erase(true);
  erase(false);
  return outcome;
}

// The access that lies nearest to any of the attempt's blocks.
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

  Outcome outcome(const Attempt& attempt, Blocks blocks, Kind kind) const {
    if (block_ < 0) return {};
    const Trial& trial = *attempt.trial;
    const int own = block_ - attempt.first_block;
    const int operand = block_ < attempt.first_extra ? trial.operand_of(own) : -1;
    std::string name = !blocks[block_].plan->wanted ? "scratch memory" : "a requested result";
    if (operand >= 0) {
      name = operand_name(trial.op->spec, *trial.test, operand);
    } else if (block_ < attempt.first_extra) {
      const auto slot = std::ranges::find(trial.slots, own, &Trial::Slot::block);
      name = trial.result_name(static_cast<int>(slot - trial.slots.begin()));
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

Verdict inspect_memory(const Attempt& attempt, Blocks blocks, bool untouched, Crew* crew) {
  const Outcome inputs = compare_inputs(attempt, blocks, untouched, crew);
  const auto& caught = attempt.caught;
  NearestStray writes;
  NearestStray reads;
  const auto look_at = [&](int index) {
    const Block& block = blocks[index];
    if (const std::optional<Stray> stray = block.damage(crew)) writes.offer(index, *stray);
    if (!caught) return;
    Stray stray = block.locate(address_of(caught->trap.address) - address_of(block.device));
    stray.leaves_band = true;
    (caught->trap.write ? writes : reads).offer(index, stray);
  };
  for (int i = 0; i < std::ssize(attempt.trial->blocks); ++i) look_at(attempt.first_block + i);
  for (int index = attempt.first_extra; index < attempt.end_extra; ++index) look_at(index);

  const Outcome written = writes.outcome(attempt, blocks, Kind::stray_write);
  const Outcome read = reads.outcome(attempt, blocks, Kind::stray_read);
  return {graver(graver(written, read), inputs), writes.reaches_far()};
}

Verdict inspect(Attempt& attempt, Blocks blocks, Crew* crew) {
  Outcome answer = judge_answer(attempt, blocks, crew);
  Verdict verdict = inspect_memory(attempt, blocks, false, crew);
  if (&graver(answer, verdict.outcome) == &answer) verdict.outcome = std::move(answer);
  for (std::string& note : attempt.notes) verdict.outcome.notes.push_back(std::move(note));
  return verdict;
}

}  // namespace opcert::detail
