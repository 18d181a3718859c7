// From a run's options to the ops and cases that it is about.
#include <opcert/harness/run/op_queue.h>

#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert::detail {
namespace {

void set_replay(OpQueue& queue, const RunOptions& options, const BackendInfo& backend) {
  const auto& work = std::get<ReplayWork>(options.work);
  // A saved fault must show whatever ran before it. Only a long list on a device that is slow to
  // start shares processes.
  const std::size_t most_isolated = backend.memory == OPCERT_MEMORY_HOST ? 1000 : 32;
  constexpr std::int64_t large_elements = std::int64_t{1} << 27;
  std::vector<OpQueue::Entry> entries;
  for (std::size_t i = 0; i < work.cases.size(); ++i) {
    const Case& test = work.cases[i];
    if (test.op != queue.name || !options.dtypes.contains(main_dtype(test))) continue;
    entries.push_back({.index = std::ssize(queue.replayed),
                       .large = element_count(test) > large_elements,
                       .isolated = work.cases.size() <= most_isolated || !test.before.empty()});
    Case& kept = queue.replayed.emplace_back(test);
    if (kept.name.empty()) kept.name = place_of(work, i);
  }
  queue.set_entries(std::move(entries));
}

// The ops take turns, so that the cases do not depend on how they are shared out.
void set_fuzzing(std::vector<OpQueue>& queues, const FuzzWork& work,
                 const BackendSummary& backend) {
  const std::int64_t ops = std::ssize(queues);
  for (std::int64_t turn = 0; turn < ops; ++turn) {
    std::optional<std::int64_t> count;
    if (work.cases) {
      count = *work.cases / ops + (turn < *work.cases % ops ? 1 : 0);
    } else if (!backend.ops[queues[turn].op].domain) {
      count = 1;  // enough to show that it is unsupported
    }
    queues[turn].set_count(count);
  }
}

bool can_draw(const OpSummary& op, DTypeSet dtypes) {
  return !(op.dtypes & dtypes & op.domain.value_or(Domain{}).dtypes).empty();
}

using Addresses = std::map<int, std::vector<std::string>>;  // by op

Addresses parse_addresses(const RunOptions& options, const BackendSummary& backend) {
  Addresses addresses;
  const auto* plan = std::get_if<PlanWork>(&options.work);
  if (plan == nullptr) return addresses;
  for (const std::string& text : plan->addresses) {
    const std::size_t slash = std::min(text.find('/'), text.size());
    std::string_view rest = std::string_view(text).substr(std::min(slash + 1, text.size()));
    if (rest.starts_with("fuzz/")) {
      throw Error(strfmt("{} is a case of fuzzing, which has no address; replay its file", text));
    }
    if (rest.starts_with("outside/") && !options.probe_outside) {
      throw Error(text + " needs --probe-outside");
    }
    const int op = find_op(backend, text.substr(0, slash));
    const std::string_view place =
        rest.substr(rest.starts_with("outside/") ? rest.find('/') + 1 : 0);
    if (place.find('/') == std::string_view::npos) {
      const bool is_number = !place.empty() && place.find_first_not_of("0123456789") == place.npos;
      throw Error(is_number
                      ? strfmt("{} is an address of release 0.1.0, whose plans were others: "
                               "replay the case's file, or use that release",
                               text)
                      : strfmt("\"{}\" is no address of a case: those are OP/SECTION/ID", text));
    }
    addresses[op].emplace_back(rest);
  }
  return addresses;
}

}  // namespace

int find_op(const BackendSummary& backend, const std::string& name) {
  const auto op = std::ranges::find(backend.ops, name, &OpSummary::name);
  if (op != backend.ops.end()) return static_cast<int>(op - backend.ops.begin());
  std::vector<std::string> names;
  names.reserve(backend.ops.size());
  for (const OpSummary& one : backend.ops) names.push_back(one.name);
  throw Error(unknown_name("op", name, names));
}

std::vector<OpQueue> select_ops(const RunOptions& options, const BackendSummary& backend) {
  std::set<int> named;
  Addresses addresses = parse_addresses(options, backend);
  for (const auto& entry : addresses) named.insert(entry.first);
  for (const std::string& name : options.ops) {
    named.insert(find_op(backend, name));
    const auto gradient =
        std::ranges::find(backend.ops, name + std::string(gradient_suffix), &OpSummary::name);
    if (options.gradients && gradient != backend.ops.end() && gradient->domain) {
      named.insert(static_cast<int>(gradient - backend.ops.begin()));
    }
  }
  for (const auto& entry : options.op_accuracy) find_op(backend, entry.first);
  const bool replay = std::holds_alternative<ReplayWork>(options.work);
  const auto* fuzz = std::get_if<FuzzWork>(&options.work);

  std::vector<OpQueue> queues;
  std::set<std::string> families;
  for (int id = 0; id < std::ssize(backend.ops); ++id) {
    const OpSummary& op = backend.ops[id];
    if (named.empty() ? !op.domain && !replay : !named.contains(id)) continue;
    if (fuzz != nullptr && !can_draw(op, options.dtypes)) continue;
    OpQueue queue(id, op);
    queue.with_large = !named.empty() || op.family.empty() || families.insert(op.family).second;
    queue.chosen = std::move(addresses[id]);
    queue.on_device = backend.info.memory == OPCERT_MEMORY_CUDA;
    queue.in_process = options.in_process;
    queue.in_order = !options.seconds || options.first_fault;
    if (replay) set_replay(queue, options, backend.info);
    if (!replay || queue.has_next()) queues.push_back(std::move(queue));
  }
  if (fuzz != nullptr) set_fuzzing(queues, *fuzz, backend);
  return queues;
}

void set_plan(OpQueue& queue, const PlanWork& work, const workers::Prepared& plan) {
  std::vector<OpQueue::Entry> entries;
  queue.results.plan_summary = plan.plan_summary;
  queue.results.marks.assign(plan.plan_summary.cases.size(), mark::left_out);
  for (const std::int64_t index : plan.indices) {
    const bool large = index >= plan.first_large;
    if (index % work.shards == work.shard && (!large || queue.with_large)) {
      entries.push_back({index, large});
      queue.results.marks.at(index) = mark::missing;
    }
  }
  queue.report.feature_pairs = plan.feature_pairs;
  queue.replayed = plan.cases;
  queue.defers = plan.defers;
  queue.single_features = plan.single_features;
  queue.set_entries(std::move(entries));
}

std::string place_of(const ReplayWork& work, std::size_t index) {
  return index < work.places.size() ? work.places[index] : strfmt("cases[{}]", index);
}

}  // namespace opcert::detail
