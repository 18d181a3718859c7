#include <opcert/harness/cli/ranks.h>

#include <opcert/harness/cli/terminal.h>
#include <opcert/harness/process/cluster.h>
#include <opcert/specs/strfmt.h>

#include <cstdlib>

namespace opcert {
namespace {

// Open MPI takes exit status 1 for a crash, and ends the ranks that are still at work.
void warn_of_open_mpi(const workers::Rank& rank) {
  if (rank.index != 0 || rank.source.find("OMPI_") == std::string::npos) return;
  if (std::getenv("OMPI_MCA_orte_abort_on_non_zero_status") != nullptr) return;
  print_error(
      "by default, mpirun stops all ranks once one of them exits with a finding; "
      "docs/reference/commands.md shows how to let them finish");
}

}  // namespace

void share_among_ranks(Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  Settings& settings = invocation.settings;
  const bool is_run = arguments.command == "run";
  if (arguments.command == "list" || arguments.command == "report") return;
  if (!workers::has_siblings()) return;

  const auto write_to = [&](std::string_view part, int index, int count) {
    settings.out /= strfmt("{}-{}-of-{}", part, index, count);
    return "writing to " + settings.out.string();
  };
  if (arguments.has("shard")) {
    // Whoever gives both flags has shared out the work and the folders.
    if (arguments.has("out") || settings.plan.shards == 1) return;
    print_error(write_to("shard", settings.plan.shard, settings.plan.shards));
    return;
  }

  workers::Rank rank;
  try {
    rank = workers::cluster_rank();
  } catch (const Error& error) {
    if (!is_run && arguments.has("out")) return;
    throw Error(strfmt("{}; give each process its {}", error.what(), is_run ? "--shard" : "--out"));
  }
  const bool is_shard = is_run && !arguments.has("case");
  if (is_shard) {
    settings.plan.shard = rank.index;
    settings.plan.shards = rank.count;
  }
  const std::string_view part = is_shard ? "shard" : "rank";
  print_error(strfmt("{} {}/{}, from {}; {}", part, rank.index, rank.count, rank.source,
                     write_to(part, rank.index, rank.count)));
  warn_of_open_mpi(rank);
}

}  // namespace opcert
