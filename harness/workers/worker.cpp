#include <opcert/harness/workers/worker.h>

namespace opcert::workers {

Setup setup_for(const RunOptions& options) {
  Setup setup{.backend = options.backend,
              .accuracy = options.accuracy,
              .op_accuracy = options.op_accuracy,
              .source = Source::replay,
              .seed = options.seed,
              .dtypes = options.dtypes,
              .probe_outside = options.probe_outside};
  for (const KnownFailure& known : options.known) {
    if (known.is_skipped()) setup.skipped.push_back(known);
  }
  if (const auto* plan = std::get_if<PlanWork>(&options.work)) {
    setup.source = Source::plan;
    setup.profile = plan->profile;
  } else if (const auto* fuzz = std::get_if<FuzzWork>(&options.work)) {
    setup.source = Source::fuzz;
    setup.small = fuzz->small;
  }
  return setup;
}

bool runs_cases(const Request& request) {
  return std::holds_alternative<Batch>(request) || std::holds_alternative<TriageJob>(request) ||
         std::holds_alternative<measure::Job>(request);
}

std::string with_output(const std::string& message, const std::string& output) {
  const std::size_t last = output.find_last_not_of(" \r\n");
  if (last == std::string::npos) return message;
  return message + "\nIt printed:\n" + output.substr(0, last + 1);
}

Reply Worker::require(const Request& request) {
  const bool fresh = is_fresh();
  auto answer = ask(request, options_.timeout);
  if (const auto* death = std::get_if<Death>(&answer)) {
    if (!fresh) return require(request);
    throw Error(
        with_output("a worker failed while making cases: " + death->outcome.message, output()));
  }
  if (const auto* refusal = std::get_if<Refusal>(&std::get<Reply>(answer))) {
    throw Error(refusal->message);
  }
  return std::get<Reply>(std::move(answer));
}

}  // namespace opcert::workers
