// junit.xml: a suite per op, with a test per finding and per dtype that has no failure.
#include <opcert/harness/report/text/finding_text.h>
#include <opcert/harness/report/text/run_record.h>
#include <opcert/harness/support/markup.h>
#include <opcert/specs/strfmt.h>

namespace opcert {
namespace {

pugi::xml_node add_test(pugi::xml_node suite, const std::string& test_name) {
  const std::string group = strfmt("opcert.{}", suite.attribute("name").value());
  return add_element(suite, "testcase", "", {{"classname", group}, {"name", test_name}});
}

void add_totals(pugi::xml_node node) {
  const auto total = [&](const char* key, const char* path) {
    node.append_attribute(key) = node.select_nodes(path).size();
  };
  total("tests", ".//testcase");
  total("failures", ".//failure");
  total("errors", ".//error");
  // The schema that Jenkins checks against does not allow it on the root.
  if (node.parent().type() != pugi::node_document) total("skipped", ".//skipped");
}

void add_verdicts(pugi::xml_node suite, const Verdicts& verdicts, const std::string& op) {
  const auto found = verdicts.find(op);
  if (found == verdicts.end()) return;
  const pugi::xml_node list = add_element(suite, "properties");
  for (const auto& [dtype, verdict] : found->second) {
    add_element(list, "property", "",
                {{"name", strfmt("verdict.{}", name(dtype))}, {"value", describe(verdict)}});
  }
}

void add_op_suite(pugi::xml_node root, const RunRecord& record, const std::string& op,
                  const OpReport& result) {
  const pugi::xml_node suite = add_element(root, "testsuite", "", {{"name", op}});
  add_verdicts(suite, record.certificate.verdicts, op);
  for (const Finding& finding : record.report.findings) {
    if (finding.smallest.op != op) continue;
    const std::string kind(name(finding.outcome.kind));
    const pugi::xml_node test = add_test(suite, kind + ": " + finding.diagnosis.text);
    const bool fails = record.policy.fails(finding);
    const std::string text =
        format_finding(finding, {.tolerated = !fails, .replay = replay_command(record, finding)});
    if (fails) {
      add_element(test, "failure", text, {{"type", kind}, {"message", finding.diagnosis.text}});
    } else {
      add_element(test, "skipped", text, {{"message", "milder than --fail-on"}});
    }
  }
  for (const auto& [dtype, counts] : result.dtypes) {
    if (counts.failed > 0) continue;
    const pugi::xml_node test = add_test(suite, std::string(name(dtype)));
    if (counts.passed == 0 || counts.known > 0) {
      add_element(test, "skipped", "", {{"message", describe(counts)}});
    } else {
      add_element(test, "system-out", describe(counts));
    }
  }
  add_totals(suite);
}

// What fails a run or cuts it short without being a finding, so that the file never looks greener
// than the run was.
void add_run_suite(pugi::xml_node root, const RunRecord& record) {
  const Decision& decision = record.decision;
  const Report& report = record.report;
  const bool passed = decision.status == exit_passed;
  const bool unexplained =
      !passed && decision.stale.empty() && root.select_nodes(".//failure").empty();
  if (!unexplained && decision.stale.empty() && report.complete) return;
  const pugi::xml_node suite = add_element(root, "testsuite", "", {{"name", "run"}});
  for (const KnownFailure& entry : decision.stale) {
    add_element(add_test(suite, entry.place), "failure", entry.reason,
                {{"message", "this known failure of " + entry.op + " no longer fails"}});
  }
  if (unexplained || !report.complete) {
    add_element(add_test(suite, "completes"), passed ? "skipped" : "error", "",
                {{"message", unexplained ? decision.reason : report.incomplete_reason}});
  }
  add_totals(suite);
}

}  // namespace

std::string format_junit(const RunRecord& record) {
  pugi::xml_document document;
  const pugi::xml_node root = add_element(document.root(), "testsuites", "",
                                          {{"name", "opcert " + describe(record.report.backend)},
                                           {"time", strfmt("{:.3f}", record.report.seconds)}});
  for (const auto& [op, result] : record.report.ops) add_op_suite(root, record, op, result);
  add_run_suite(root, record);
  add_totals(root);
  return markup_text(document, pugi::format_indent);
}

}  // namespace opcert
