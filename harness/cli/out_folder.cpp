#include <opcert/harness/cli/out_folder.h>

#include <opcert/harness/cli/terminal.h>
#include <opcert/harness/report/files/findings_dir.h>
#include <opcert/harness/stored/reader.h>
#include <opcert/harness/stored/run_facts.h>
#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

namespace opcert {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view lock_name = ".opcert-lock";

bool is_still_there(const workers::Descriptor& file) {
  struct stat status{};
  return ::fstat(file.get(), &status) == 0 && status.st_nlink > 0;
}

std::optional<StoredReport> earlier_report(const fs::path& folder) {
  if (std::error_code ignored; !fs::is_regular_file(folder / "report.json", ignored))
    return std::nullopt;
  try {
    return read_report(folder);
  } catch (const Error&) {
    return std::nullopt;  // write_out_dir keeps another program's
  }
}

// The same for two runs of which the later has all that the earlier had. Empty unless the record is
// a certificate, or a shard of one.
std::string claim_of(const RunRecord& record) {
  const auto* plan = std::get_if<PlanWork>(&record.options.work);
  if (plan == nullptr || !record.report.complete) return "";
  if (record.certificate.verdicts.empty() && plan->shards == 1) return "";
  const BackendInfo& backend = record.report.backend;
  const auto facts = run_facts(record.options, backend);
  const std::uint64_t digest =
      content_digest(strfmt("{} {} {} {} {} {} {}/{}", backend.name, backend.version,
                            backend.device, facts.at("--import"), facts.at("--accuracy"),
                            record.certificate.plan_digest, plan->shard, plan->shards));
  return strfmt("{}-{:08x}", file_stem(fs::path(backend.name).stem().string()), digest >> 32U);
}

void report_failure(const Invocation& invocation, const fs::path& out, const std::string& why) {
  if (!earlier_report(out)) return;
  const std::string& command = invocation.arguments.command;
  RunRecord record{.options = invocation.settings.run,
                   .report = {.backend = {.name = invocation.settings.run.backend},
                              .complete = false,
                              .incomplete_reason = why},
                   .decision = {exit_not_done, why.substr(0, why.find('\n'))},
                   .out = out,
                   .command = command == "sweep" || command == "bench" ? command : ""};
  record.options.work = ReplayWork{};
  if (command == "run") record.options.work = invocation.settings.plan;
  if (command == "fuzz") record.options.work = invocation.settings.fuzz;
  record.certificate = certify(record.options, record.report);
  print(OutFolder(out).write(record));
}

}  // namespace

OutFolder::OutFolder(fs::path folder) : folder_(std::move(folder)) {
  check_out_dir(folder_);
  for (fs::path part = folder_; !part.empty() && !is_taken(part); part = part.parent_path()) {
    first_made_ = part;
  }
  // The run before removes the file as it ends, perhaps between these two steps.
  do {
    std::error_code ignored;
    fs::create_directories(folder_, ignored);
    lock_ = workers::Descriptor(workers::checked(
        ::open((folder_ / lock_name).c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666),
        "write " + (folder_ / lock_name).string()));
    // Some network file systems have no locks.
    if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      throw Error(strfmt("another run is using {}; wait for it, or choose another --out",
                         folder_.string()));
    }
  } while (!is_still_there(lock_));
}

OutFolder::~OutFolder() {
  std::error_code ignored;
  fs::remove(folder_ / lock_name, ignored);
  if (first_made_.empty()) return;
  // Only an empty folder goes.
  fs::path part = folder_;
  while (fs::remove(part, ignored) && part != first_made_) part = part.parent_path();
}

std::string OutFolder::keep_earlier(const RunRecord& next) const {
  const std::optional<StoredReport> earlier = earlier_report(folder_);
  if (!earlier) return "";
  const fs::path signature = folder_ / "report.json.sig";
  const bool is_signed = is_taken(signature);
  std::string label = claim_of(earlier->record);
  if (is_signed) {
    label = strfmt("signed-{:08x}", content_digest(earlier->text) >> 32U);
  } else if (label.empty() && next.report.ops.empty() && !earlier->record.report.ops.empty()) {
    label = "last";  // this run has no result to take its place
  }
  if (label.empty() || label == claim_of(next)) return "";

  const fs::path home = folder_ / "earlier" / label;
  std::error_code ignored;  // it shows when the file is written
  fs::create_directories(home, ignored);
  StagedFile(home / "report.json", earlier->text).commit();
  if (is_signed) StagedFile(home / signature.filename(), content_of(signature)).commit();
  return strfmt("the earlier report is kept in {}\n", printable(home.string()));
}

std::string OutFolder::write(RunRecord& record, const Section& section,
                             const std::vector<OutFile>& files) const {
  const std::string kept = keep_earlier(record);
  const std::string notice = write_out_dir(record, section, files);
  if (std::error_code ignored; !kept.empty()) fs::remove(folder_ / "report.json.sig", ignored);
  return kept + notice;
}

int with_failure_reported(const Invocation& invocation, const fs::path& out,
                          const std::function<int()>& command) {
  try {
    return command();
  } catch (const std::exception& error) {
    try {
      report_failure(invocation, out, error.what());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first error says more
    }
    throw;
  }
}

}  // namespace opcert
