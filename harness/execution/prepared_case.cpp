#include <opcert/harness/execution/prepared_case.h>

#include <opcert/harness/device/machine.h>
#include <opcert/harness/memory/workspace.h>
#include <opcert/specs/signature/signature.h>
#include <opcert/specs/strfmt.h>

namespace opcert::detail {
namespace {

// Asking the system costs more than a small case does.
constexpr std::int64_t always_available = 32 * mib;
// A broadcast view takes no memory, but its elements take time.
constexpr double most_elements = 0x1p35;
// What the reference and the judge hold of one range of a result.
constexpr double range_elements = 0x1p21;
constexpr double bytes_per_judged_element = 64;
constexpr double bytes_per_verified_element = 24;

double elements_of(const Dims& shape) {
  double count = 1;
  for (const std::int64_t extent : shape) count *= static_cast<double>(extent);
  if (count > most_elements) {
    throw NoRoom(strfmt("a tensor has {:.3g} elements, past the limit of 2^35", count));
  }
  return count;
}

void require(double bytes, std::int64_t room, const char* memory, const char* limit) {
  if (bytes <= static_cast<double>(room)) return;
  throw NoRoom(strfmt("needs {} of {} memory, and {} {}", bytes_text(bytes), memory, limit,
                      bytes_text(static_cast<double>(room))));
}

// Empty unless the op names several.
std::vector<std::string> names_of_results(const OpSpec& op) {
  std::vector<std::string> names;
  if (op.signature == nullptr || op.signature->results.size() < 2) return names;
  for (const Operand& result : op.signature->results) names.push_back(result.name);
  return names;
}

// Host memory beside the images: values and results that are held whole, and the judge's ranges.
double working_bytes(const PreparedCase& prepared) {
  double bytes = 0;
  for (const InputSpec& input : prepared.test->inputs) {
    if (!input.is_tensor()) continue;
    // A reference may ask for a whole input, except in the cases that are made to be large.
    const double elements = elements_of(input.shape());
    const bool whole = input.data.period == 0 && input.data.kind != DataKind::constant;
    bytes += (whole ? elements : std::min(elements, range_elements)) * size_of(input.dtype);
  }
  for (const ResultSpec& result : prepared.inference.results) {
    const double elements = elements_of(result.shape);
    bytes += std::min(elements, range_elements) * bytes_per_judged_element;
    if (prepared.op->reference.verify) bytes += elements * size_of(result.dtype);
  }
  return bytes;
}

// What a reference holds beyond that, where a range cannot be shorter than a row or a slab.
double long_row_bytes(const PreparedCase& prepared) {
  const Reference& reference = prepared.op->reference;
  if (!prepared.is_judged() || !reference.granule) return 0;
  const auto elements = static_cast<double>(prepared.test->inputs.at(0).layout.numel());
  const double size = elements_of(prepared.inference.results.at(0).shape);
  if (elements <= range_elements || size == 0) return 0;
  // A row may be longer than its part of the result, as for topk.
  const double row = static_cast<double>(reference.granule(prepared.reference_call(), 0)) *
                     std::max(elements / size, 1.0);
  return row * bytes_per_judged_element +
         (reference.verify ? elements * bytes_per_verified_element : 0);
}

void plan_storages(PreparedCase& prepared, const Target& target) {
  const Case& test = *prepared.test;
  Storages needed = storages(test);
  prepared.block_of = std::move(needed.of_operand);
  prepared.blocks.reserve(needed.list.size() + prepared.inference.results.size());
  for (StorageSpec& storage : needed.list) {
    if (!target.guard_pages || storage.placement.edge == Placement::Edge::none) {
      storage.placement = {};
    }
    prepared.blocks.emplace_back(storage, Poison(storage.dtype, prepared.poison_seed,
                                                 static_cast<int>(prepared.blocks.size())));
  }
  for (int operand = 0; operand < test.operand_count(); ++operand) {
    const int block = prepared.block_of[operand];
    if (block >= 0) prepared.blocks[block].add_view(test.operand(operand).layout);
  }
  for (int block = 0; block < std::ssize(prepared.blocks); ++block) {
    if (!target.guard_pages || prepared.blocks[block].bytes <= batch_bytes) continue;
    std::vector<const Layout*> views;
    for (int operand = 0; operand < test.operand_count(); ++operand) {
      if (prepared.block_of[operand] == block) views.push_back(&test.operand(operand).layout);
    }
    prepared.blocks[block].thin_out(views, target.runtime.granule());
  }
}

void plan_results(PreparedCase& prepared) {
  const Case& test = *prepared.test;
  for (int result = 0; result < std::ssize(prepared.inference.results); ++result) {
    const int operand = result_operand(test, prepared.inference, result);
    if (operand >= 0) {
      prepared.slots.push_back({operand, prepared.block_of[operand], test.operand(operand).layout});
      continue;
    }
    const ResultSpec& spec = prepared.inference.results[result];
    const int block = static_cast<int>(prepared.blocks.size());
    const Layout layout = Layout::row_major(spec.shape);
    prepared.slots.push_back({-1, block, layout});
    prepared.blocks
        .emplace_back(StorageSpec{spec.dtype, layout.numel(), {}},
                      Poison(spec.dtype, prepared.poison_seed, block))
        .add_view(layout);
  }
}

}  // namespace

void Target::require(double host_bytes, double device_bytes) const {
  if (memory_limit > 0) detail::require(host_bytes, memory_limit, "host", "the limit is");
  if (host_bytes > always_available) {
    // The rest of the machine needs some too.
    detail::require(host_bytes, available_host_bytes() / 10 * 9, "host", "the machine can spare");
  }
  if (device_bytes <= always_available || !asks_device) return;
  if (const auto free = runtime.free_bytes()) {
    detail::require(device_bytes, *free, "device", "the device has");
  }
}

PreparedCase::PreparedCase(const Case& the_case, std::int64_t position, const Op& the_op,
                           Accuracy how_accurate)
    : test(&the_case),
      index(position),
      op(&the_op),
      accuracy(how_accurate),
      poison_seed(the_case.seed) {
  validate(the_case);
  inference = infer(op->spec, the_case);
  attrs = resolve_attrs(op->spec, the_case);
}

void PreparedCase::prepare(const Target& target, std::int64_t alignment) {
  const double working = working_bytes(*this);
  plan_storages(*this, target);
  plan_results(*this);

  for (const BlockPlan& block : blocks) {
    device_bytes += static_cast<double>(block.footprint(target.runtime.granule()));
  }
  target.require(device_bytes + working, device_bytes);
  std::int64_t block_bytes = 0;
  for (BlockPlan& block : blocks) {
    block.alignment = alignment;
    const std::int64_t bytes = Workspace::arena_bytes(block);
    arena_bytes += bytes;
    block_bytes += bytes > 0 ? bytes : block.footprint(target.runtime.granule());
    own_mappings += bytes > 0 ? 0 : 1;
    sparse = sparse || !block.touched.empty();
  }
  for (const InputSpec& input : test->inputs) weight += input.layout.numel() * size_of(input.dtype);
  weight = std::max(weight, block_bytes);

  if (inference.validity != Validity::invalid) validate_indices(op->spec, *test);
  values = materialise(*test);
  if (const double rows = long_row_bytes(*this); rows > 0) {
    target.require(device_bytes + working + rows, device_bytes);
  }
}

void PreparedCase::foresee(std::int64_t most) {
  const auto is_short = [&](const ResultSpec& result) { return result.shape.product() <= most; };
  if (!is_judged() || !std::ranges::all_of(inference.results, is_short)) return;
  const Call call = reference_call();
  try {
    for (int result = 0; result < std::ssize(inference.results); ++result) {
      const std::int64_t count = inference.results[result].shape.product();
      expected.push_back(count == 0 ? Expected{} : op->reference.expect(call, {result, 0, count}));
    }
  } catch (const std::exception&) {
    expected.clear();  // it will be thrown again if there is a result to judge
  }
}

bool PreparedCase::is_written(int operand) const {
  if (operand >= std::ssize(test->inputs)) return true;
  if (operand == 0 && test->call == CallForm::inplace) return true;
  return std::ranges::find(slots, operand, &Slot::operand) != slots.end();
}

double PreparedCase::operations() const {
  return op->spec.operations ? op->spec.operations(*test, inference.results[0].shape, attrs) : 0;
}

Call PreparedCase::reference_call() const {
  Call call{.inputs = values,
            .attrs = attrs,
            .results = inference.results,
            .accuracy = accuracy,
            .own = own_accuracy};
  for (const Slot& slot : slots) call.stored.push_back(blocks[slot.block].dtype);
  return call;
}

int PreparedCase::operand_of(int block) const {
  int first = -1;
  for (int operand = 0; operand < test->operand_count(); ++operand) {
    if (block_of[operand] != block) continue;
    if (is_written(operand)) return operand;
    if (first < 0) first = operand;
  }
  return first;
}

std::string PreparedCase::result_name(int result) const {
  return detail::result_name(op->spec, result, std::ssize(slots));
}

std::string result_name(const OpSpec& op, int result, std::int64_t count) {
  if (result == 0 && count <= 1) return "the result";
  const std::vector<std::string> names = names_of_results(op);
  return result < std::ssize(names) ? names[result] : strfmt("result {}", result);
}

std::vector<std::string> names_in_finding(const OpSpec& op, const Case& test) {
  std::vector<std::string> names = operand_names(op, test);
  std::ranges::move(names_of_results(op), std::back_inserter(names));
  return names;
}

const Outcome& graver(const Outcome& first, const Outcome& second) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): callers ask which of the two it is
  return second.failed() && (!first.failed() || second.kind < first.kind) ? second : first;
}

}  // namespace opcert::detail
