#include <opcert/harness/report/text/verdict_text.h>

#include <opcert/harness/report/text/run_record.h>
#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <utility>

namespace opcert {
namespace {

constexpr std::size_t verdict_line_width = 100;
constexpr std::size_t most_verdict_reasons = 12;

std::string wrapped(const std::vector<std::string>& words) {
  std::string text;
  std::string line = "   ";
  for (const std::string& word : words) {
    if (line.size() > 3 && line.size() + 1 + word.size() > verdict_line_width) {
      text += std::exchange(line, "   ") + '\n';
    }
    line += ' ' + printable(word);
  }
  return text + line + '\n';
}

std::string row_text(const VerdictRow& row) {
  std::string text = "  " + printable(describe(row.level, row.qualifiers));
  if (row.level != Level::none) {
    std::vector<std::string> withheld;
    withheld.reserve(row.withheld.size());
    for (const Extension extension : row.withheld) withheld.emplace_back(name(extension));
    text += strfmt(", {}, with every extension that has cases", name(row.accuracy));
    if (!withheld.empty()) text += " but " + join(withheld, ", ");
  }
  return strfmt("{} ({})\n", text, grouped(row.pairs)) + wrapped(row.ops);
}

// For each op, why the first dtype that fell short of the top level did.
std::string verdict_reasons_text(const Verdicts& verdicts) {
  std::string text;
  std::size_t ops = 0;
  for (const auto& [op, by_dtype] : verdicts) {
    for (const auto& [dtype, verdict] : by_dtype) {
      if (verdict.why_not_higher.empty()) continue;
      if (++ops <= most_verdict_reasons) {
        text +=
            printable(strfmt("  {} {} misses level {}", op, name(dtype), verdict.why_not_higher));
        text += '\n';
      }
      break;
    }
  }
  return ops > most_verdict_reasons ? text + "  report.json has the other reasons\n" : text;
}

// The rows do not tell a dtype that earned it from one that has no such case.
std::string large_text(const Verdicts& verdicts) {
  DTypeSet dtypes;
  for (const auto& of_op : verdicts) {
    for (const auto& [dtype, verdict] : of_op.second) {
      if (std::ranges::count(verdict.extensions, Extension::large) > 0)
        dtypes = dtypes | DTypeSet{dtype};
    }
  }
  if (dtypes.empty()) return "";
  std::string text = "  an op has large cases in up to three dtypes, here among";
  for (const DType dtype : dtypes.list()) text += strfmt(" {}", name(dtype));
  return text + '\n';
}

}  // namespace

std::string format_verdicts(const Certificate& certificate) {
  if (certificate.plan_digest.empty()) return "";
  if (certificate.verdicts.empty()) {
    return "no verdicts: " + printable(certificate.why_no_verdicts) + '\n';
  }
  std::string text = "verdicts, with how many pairs of op and dtype have each:\n";
  for (const VerdictRow& row : verdict_rows(certificate.verdicts)) text += row_text(row);
  return text + large_text(certificate.verdicts) + verdict_reasons_text(certificate.verdicts);
}

std::string format_identity(const Certificate& certificate, const BackendInfo& backend) {
  std::string text;
  const auto add = [&](std::string_view what, const std::string& value) {
    if (!value.empty()) text += strfmt("{:8}{}\n", what, printable(value));
  };
  add("suite", certificate.suite_version);
  add("plan", certificate.plan_digest);
  add("backend", describe(backend));
  add("file", backend.file);
  add("sha256", backend.sha256);
  add("driver", backend.driver);
  return text;
}

}  // namespace opcert
