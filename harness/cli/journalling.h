// The journal of `opcert run`, in the folder of --out.
#pragma once

#include <opcert/harness/report/text/run_record.h>
#include <opcert/harness/run/journal.h>

namespace opcert {

inline constexpr std::string_view journal_name = ".opcert-journal";

// Once the backend is loaded and its file hashed. Says what it resumes; throws Error if the journal
// is of another run, backend or opcert.
void open_journal(detail::Journal& journal, const RunOptions& options, const BackendInfo& backend,
                  bool resume);

}  // namespace opcert
