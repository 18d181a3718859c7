// sample_report OUT TEXT: writes the report of a made-up run with a million cases, 120 ops and 400
// findings, in which TEXT stands wherever a backend, a case file or a user supplies text.
#include <opcert/harness/report/files/out_dir.h>

#include <string>

namespace opcert {
namespace {

constexpr int op_count = 120;
constexpr int failing_ops = 80;
constexpr int findings_per_op = 5;

// Every third element of the first 8 by 12 is wrong.
Finding finding_of(const std::string& op, DType dtype, const std::string& text) {
  const Layout layout = Layout::row_major({100, 100});
  Finding finding{.diagnosis = {.text = text}, .count = 7, .first_case = text};
  finding.smallest = {.op = op, .inputs = {InputSpec::tensor(dtype, layout)}};
  finding.smallest.attrs.set(text, text);
  finding.scope.dtypes = {dtype};
  finding.operand_names = {text};
  finding.backend_output = text;
  finding.outcome = Outcome::failure(Kind::wrong_value, text);
  Mismatch mismatch{.shape = layout.shape,
                    .first = {0, 0},
                    .count = 32,
                    .got = text,
                    .allowed = text,
                    .window_origin = {0, 0},
                    .window_shape = {8, 12},
                    .window_got = Array(f32, 96),
                    .window_expected = Array(f32, 96)};
  for (int i = 0; i < 96; ++i) {
    mismatch.window_wrong.push_back(i % 3 == 0 ? 1 : 0);
    mismatch.window_got.as<float>()[i] = static_cast<float>(i % 3 == 0 ? -1 : i);
    mismatch.window_expected.as<float>()[i] = static_cast<float>(i);
  }
  finding.outcome.mismatch = mismatch;
  return finding;
}

void add_op(RunRecord& record, int number, const std::string& text) {
  const std::string op = "op" + std::to_string(1000 + number) + text;
  OpReport& result = record.report.ops[op];
  result = {.domain = text, .notes = {{{.text = text}, 1}}, .skipped = {{text, 1}}};
  int failures = number >= op_count - failing_ops ? findings_per_op : 0;
  for (const DType dtype : all_dtypes.list()) {
    Counts counts{.passed = 700};
    Verdict verdict{.level = Level::strided, .extensions = {Extension::empty}};
    if (failures-- > 0) {
      counts.failed = 7;
      verdict = {.level = Level::dense, .why_not_higher = text, .qualifiers = {text}};
      verdict.withheld[Extension::empty] = text;
      record.report.findings.push_back(finding_of(op, dtype, text));
    }
    result.dtypes[dtype] = counts;
    result.counts += counts;
    record.certificate.verdicts[op][dtype] = verdict;
  }
}

void write_sample(const std::string& out, const std::string& text) {
  RunRecord record{.program = text, .out = out};
  record.report.backend = {.name = text, .version = text, .device = text, .file = text};
  record.report.backend.libraries[text] = record.report.backend.driver = text;
  record.report.checks_not_made = {text};
  record.report.complete = false;
  record.report.incomplete_reason = text;
  record.certificate.suite_version = record.certificate.release = text;
  const KnownFailure known{.op = text, .reason = text, .place = text};
  record.policy.known.push_back({.failure = known});
  record.decision = {exit_failed, text, {known}};
  for (int number = 0; number < op_count; ++number) add_op(record, number, text);

  const std::string svg = R"(<svg xmlns="http://www.w3.org/2000/svg" width="300" height="100">
    <script>alert(1)</script><image href="probe.png"/><text y="50" fill="#000">5% ×</text></svg>)";
  write_out_dir(record, {"sweep", text, {text}, {{text}, {text}}, "l", {{text, svg}}}, {});
}

}  // namespace
}  // namespace opcert

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  opcert::write_sample(argv[1], argv[2]);
}
