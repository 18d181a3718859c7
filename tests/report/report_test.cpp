// Findings as text, and the folder of --out.
#include <opcert/harness/report/files/findings_dir.h>
#include <opcert/harness/report/files/out_dir.h>
#include <opcert/harness/report/text/faults.h>
#include <opcert/harness/report/text/finding_text.h>
#include <opcert/harness/report/text/tensor_text.h>
#include <opcert/harness/support/staged_file.h>
#include <opcert/harness/support/text.h>

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <iterator>
#include <set>

namespace opcert {
namespace {

namespace fs = std::filesystem;

bool holds_text(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

Finding transposed_finding() {
  const Array values = Array::of(f32, {0, 1, 2, 3});
  Finding finding{.diagnosis = {.text = "fails only when out is not contiguous"}, .count = 31};
  finding.smallest = {
      .op = "round",
      .call = CallForm::out,
      .inputs = {InputSpec::tensor(f32, Layout::row_major({2, 2}), DataSpec::custom(values))},
      .outs = {InputSpec::tensor(f32, Layout::column_major({2, 2}))}};
  finding.operand_names = {"x", "out"};
  finding.outcome = Outcome::failure(Kind::wrong_value, "");
  finding.outcome.mismatch = Mismatch{.shape = {2, 2},
                                      .first = {0, 1},
                                      .count = 2,
                                      .got = "2",
                                      .allowed = "1",
                                      .window_origin = {0, 0},
                                      .window_shape = {2, 2},
                                      .window_got = Array::of(f32, {0, 2, 1, 3}),
                                      .window_expected = values,
                                      .window_wrong = {0, 1, 1, 0}};
  return finding;
}

TEST(Faults, OneTriggerInSeveralOpsIsShownOnce) {
  RunRecord record;
  const auto add = [&](const char* op, std::vector<std::string> conditions, std::int64_t count) {
    Finding& finding = record.report.findings.emplace_back(transposed_finding());
    finding.smallest.op = op;
    finding.diagnosis.scope.conditions = std::move(conditions);
    finding.count = count;
  };
  add("abs", {"out:non-contiguous"}, 5);
  add("ceil", {"values:nan"}, 6);
  add("floor", {"out:non-contiguous"}, 7);
  // Wrong on any call, and each in its own way.
  add("sin", {}, 8);
  add("cos", {}, 9);
  const std::vector<Fault> faults = faults_of(record);
  ASSERT_EQ(faults.size(), 4);
  EXPECT_EQ(summary_of(record, faults[0]).ops, "floor, abs");
  EXPECT_EQ(summary_of(record, faults[0]).count, 12);
  const std::string text = format_fault(record, faults[0], false);
  EXPECT_TRUE(text.starts_with("FAIL floor  wrong_value  (7 cases)")) << text;
  EXPECT_TRUE(text.ends_with("  also abs  wrong_value  (5 cases)\n")) << text;
}

TEST(Printable, KeepsTextAndSpellsOutTheRest) {
  EXPECT_EQ(printable("größe ≤ 😀"), "größe ≤ 😀");
  EXPECT_EQ(printable("a\x1b[2J\r\n"), "a\\x1b[2J\\x0d\\x0a");
  EXPECT_EQ(printable_lines("a\n\tb\a"), "a\n\tb\\x07");
  EXPECT_EQ(printable(std::string_view("\0", 1)), "\\x00");
  EXPECT_EQ(printable("\xc2\x9b"), "\\xc2\\x9b");           // the one-character form of ESC [
  EXPECT_EQ(printable("\xc0\xaf"), "\\xc0\\xaf");           // an overlong '/'
  EXPECT_EQ(printable("\xed\xa0\x80"), "\\xed\\xa0\\x80");  // a surrogate
  EXPECT_EQ(printable("\xe2\x82"), "\\xe2\\x82");           // cut short
}

TEST(ShellQuote, QuotesOnlyWhatNeedsIt) {
  EXPECT_EQ(shell_quote("python:dir/mine.py"), "python:dir/mine.py");
  EXPECT_EQ(shell_quote(""), "''");
  EXPECT_EQ(shell_quote("it's $HOME"), R"('it'\''s $HOME')");
  EXPECT_EQ(shell_quote("a\n'\\"), R"($'a\x0a\'\\')");
}

TEST(FindingText, ShowsASmallCallWhole) {
  EXPECT_EQ(format_finding(transposed_finding(), {.replay = "opcert replay f.json"}),
            "FAIL round  wrong_value  (31 cases)   fails only when out is not contiguous\n"
            "  x    f32[2,2]                 [[0, 1], [2, 3]]\n"
            "  out  f32[2,2] strides (1,2)   [[0, 2], [1, 3]]     expected [[0, 1], [2, 3]]\n"
            "  first at [0,1]: got 2, allowed 1\n"
            "  opcert replay f.json\n");
}

TEST(FindingText, TellsTheCircumstances) {
  Finding finding = transposed_finding();
  Case& test = finding.smallest;
  test.before = {Case(test)};
  test.attrs.set("decimals", std::int64_t{-1});
  test.inputs[0].placement = {Placement::Edge::end, 4};
  test.inputs[0].storage = test.outs[0].storage = 0;
  test.stream = StreamMode::delayed;
  test.repeats = 3;
  finding.backend_output = "one\r\n\x1b[31mtwo";
  const std::string text = format_finding(finding);
  for (const char* part :
       {"  decimals=-1\n", "the storage of x ends 4 bytes before an unmapped page",
        "out shares a storage with x", "inputs are written late", "called 3 times",
        "after round(f32[2,2], out=f32[2,2] strides (1,2))", "  | one\n  | \\x1b[31mtwo\n"}) {
    EXPECT_TRUE(holds_text(text, part)) << part << " is not in\n" << text;
  }
}

TEST(FindingText, GeneratesOnlyTheEndsOfAHugeTensor) {
  Finding finding{.smallest = {.op = "round"}, .operand_names = {"x"}};
  finding.smallest.inputs = {InputSpec::tensor(i64, Layout::row_major({1 << 20, 1 << 20}),
                                               DataSpec::of(DataKind::arange, 0, 1))};
  EXPECT_TRUE(
      holds_text(format_finding(finding), "[0, 1, 2, 3, 4, 5, ..., 1099511627774, 1099511627775]"));
}

TEST(Region, IsThePlaneThroughTheFirstWrongElement) {
  const Mismatch mismatch{.shape = {9, 100, 100},
                          .first = {4, 11, 20},
                          .window_origin = {3, 10, 20},
                          .window_shape = {2, 2, 2},
                          .window_got = Array::of(i32, {0, 1, 2, 3, 4, 5, -60, 7}),
                          .window_expected = Array::of(i32, {0, 1, 2, 3, 4, 5, 6, 7}),
                          .window_wrong = {0, 0, 0, 0, 0, 0, 1, 0}};
  EXPECT_EQ(format_region(region_of(mismatch), false),
            "  at [4, 10:12, 20:22], with * for wrong:\n"
            "    got        4    5\n"
            "             -60*   7\n"
            "    expected   4    5\n"
            "               6*   7\n");
  EXPECT_TRUE(holds_text(format_region(region_of(mismatch), true), "\x1b[1;31m-60*\x1b[0m"));
}

class OutDir : public testing::Test {
 public:
  void SetUp() override {
    std::string pattern = fs::temp_directory_path() / "opcert-test-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder = pattern;
  }
  void TearDown() override { fs::remove_all(folder); }

  RunRecord write(int findings, bool earlier_ones_pass = true,
                  const std::string& op = "round") const {
    RunRecord record{.out = folder};
    if (earlier_ones_pass) record.report.passed_saved = FindingsDir(folder).saved_for({}).places;
    for (int i = 0; i < findings; ++i) {
      record.report.findings.push_back(transposed_finding());
      record.report.findings.back().smallest.op = op;
      record.report.findings.back().smallest.repeats = 10 * findings + i;
    }
    write_out_dir(record);
    return record;
  }
  std::string files_in(const std::string& part) const {
    std::set<std::string> files;
    for (const auto& entry : fs::directory_iterator(folder / part)) {
      files.insert(entry.path().filename());
    }
    std::string text;
    for (const std::string& file : files) text += file + " ";
    return text;
  }
  std::string content(const std::string& file) const {
    std::ifstream stream(folder / file);
    return {std::istreambuf_iterator<char>(stream), {}};
  }

  fs::path folder;
};

TEST_F(OutDir, RemovesItsOwnFindingsOnceTheyPass) {
  write(3);
  write(1);
  EXPECT_EQ(files_in("findings"), "round-1.json ");
}

TEST_F(OutDir, LeavesFilesThatTheUserMadeOrChanged) {
  write(1);
  std::ofstream(folder / "findings/round-1.json") << "changed";
  std::ofstream(folder / "findings/round-2.json") << "made";
  EXPECT_EQ(write(1).report.findings[0].file, "findings/round-3.json");
  write(0);
  EXPECT_EQ(files_in("findings"), "round-1.json round-2.json ");
  EXPECT_EQ(content("findings/round-1.json") + content("findings/round-2.json"), "changedmade");
}

TEST_F(OutDir, KeepsEarlierFindingsAndStillOwnsThem) {
  write(2);
  const std::string first = content("findings/round-1.json");
  EXPECT_EQ(write(1, false).report.findings[0].file, "findings/round-3.json");
  EXPECT_EQ(write(1, false).report.findings[0].file, "findings/round-3.json");
  EXPECT_EQ(content("findings/round-1.json"), first);
  write(0);
  EXPECT_EQ(files_in("findings"), "");
}

TEST_F(OutDir, AnOpNameCannotLeaveTheFolder) {
  write(1, true, "../a b");
  EXPECT_EQ(files_in("findings"), "___a_b-1.json ");
}

TEST_F(OutDir, ChangesNothingIfOneFileCannotBeWritten) {
  write(2);
  const std::string before = content("report.json") + content("findings/round-1.json");
  fs::remove(folder / "report.html");
  fs::create_directory(folder / "report.html");
  EXPECT_THROW(check_out_dir(folder), Error);
  EXPECT_THROW(write(1), Error);
  EXPECT_EQ(content("report.json") + content("findings/round-1.json"), before);
  EXPECT_EQ(files_in("findings"), "round-1.json round-2.json ");
  EXPECT_EQ(files_in("."),
            ".opcert-finding-runs .opcert-findings findings junit.xml report.html report.json "
            "summary.md ");
}

TEST_F(OutDir, PutsFilesBackIfALaterOneCannotTakeItsPlace) {
  std::ofstream(folder / "a") << "earlier";
  {
    std::deque<StagedFile> files;
    for (const char* file : {"a", "b", "c"}) files.emplace_back(folder / file, "new");
    fs::create_directory(folder / "c");
    EXPECT_THROW(StagedFile::commit_all(files), Error);
  }
  EXPECT_EQ(content("a"), "earlier");
  EXPECT_EQ(files_in("."), "a c ");
}

TEST_F(OutDir, LeavesTheUsersOwnSummary) {
  std::ofstream(folder / "summary.md") << "mine";
  write(1);
  EXPECT_EQ(content("summary.md"), "mine");
  EXPECT_TRUE(holds_text(content("opcert-summary.md"), "out is not contiguous"));
}

TEST_F(OutDir, AListOfOwnFilesCannotReachOutsideItsFolder) {
  write(1);
  const std::string entry = content(".opcert-findings").substr(0, 17);
  fs::copy_file(folder / "findings/round-1.json", folder / "mine.json");
  std::ofstream(folder / ".opcert-findings") << entry << "../mine.json\n"
                                             << entry << (folder / "mine.json").string() << '\n';
  write(0);
  EXPECT_TRUE(fs::exists(folder / "mine.json"));
}

TEST_F(OutDir, ASectionStaysInTheReportsOfItsBackend) {
  RunRecord record{.out = folder};
  const auto sweep = [&](const std::string& heading, const std::vector<OutFile>& files) {
    write_out_dir(record, {.id = "sweep", .heading = heading}, files);
  };
  sweep("First sweep", {{"sweep/a.svg", "a"}, {"sweep/b.svg", "b"}});
  std::ofstream(folder / "sweep/b.svg") << "changed";
  sweep("Second sweep", {{"sweep/c.svg", "c"}});
  EXPECT_EQ(files_in("sweep"), "b.svg c.svg ");

  write(1);
  EXPECT_TRUE(holds_text(content("report.html"), "<h2>Second sweep</h2>"));
  EXPECT_FALSE(holds_text(content("report.html"), "First sweep"));
  record.report.backend.sha256 = "rebuilt";
  write_out_dir(record);
  EXPECT_FALSE(holds_text(content("report.html"), "Second sweep"));
  EXPECT_TRUE(holds_text(content("sweep.html"), "Second sweep"));
}

}  // namespace
}  // namespace opcert
