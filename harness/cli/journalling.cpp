#include <opcert/harness/cli/journalling.h>

#include <opcert/harness/cli/terminal.h>
#include <opcert/harness/stored/run_facts.h>
#include <opcert/harness/support/sha256.h>
#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

namespace opcert {
namespace {

// Jobs, time limits and known failures may change: none of them can turn a failure into a pass.
detail::RunIdentity identity_of(const RunOptions& options, const BackendInfo& backend) {
  const auto& plan = std::get<PlanWork>(options.work);
  const std::string& program = options.worker_command.front();
  detail::RunIdentity identity = run_facts(options, backend);
  identity.erase("code that the backend loads");  // the journal knows it file by file
  identity["--shard"] = strfmt("{}/{}", plan.shard, plan.shards);
  identity["opcert's SHA-256"] = backend.file == program ? backend.sha256 : sha256_of_file(program);
  return identity;
}

}  // namespace

void open_journal(detail::Journal& journal, const RunOptions& options, const BackendInfo& backend,
                  bool resume) {
  const detail::RunIdentity identity = identity_of(options, backend);
  if (!resume) {
    journal.start(identity, backend.loaded_files);
  } else if (const std::int64_t cases = journal.resume(identity, backend.loaded_files); cases > 0) {
    print(strfmt("resuming after {}\n", counted(cases, "case")));
  } else {
    print("nothing to resume: starting from the first case\n");
  }
}

}  // namespace opcert
