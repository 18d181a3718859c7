"""The files that opcert writes and is steered by: reports, known failures and opcert.toml."""

import functools
import re
import resource
import shutil
import xml.etree.ElementTree as ElementTree
from html.parser import HTMLParser

from program import CASES, OPCERT, PLUGIN, RUN_PLUGIN, ProgramTest


class Page(HTMLParser):
    def __init__(self, source: str) -> None:
        super().__init__()
        self.text = ""
        self.tags: list[tuple[str, dict[str, str | None]]] = []
        self.feed(source)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data: str) -> None:
        self.text += data

    def values(self, attribute: str) -> set[str | None]:
        return {attrs[attribute] for _, attrs in self.tags if attribute in attrs}


class Reports(ProgramTest):
    def test_the_files_agree(self) -> None:
        self.env["FAULTS"] = "strided zero"
        self.opcert(1, *RUN_PLUGIN)
        report = self.report()
        findings = report["findings"]
        self.assertEqual((report["format"], report["complete"]), (1, True))
        self.assertEqual(report["ops"], {"round": report["counts"]})
        self.assertEqual(sum(f["count"] for f in findings), report["counts"]["failed"])
        self.assertEqual(findings[0]["file"], "findings/round-1.json")
        kinds = [finding["kind"] for finding in findings]
        self.assertEqual((kinds[0], kinds[-1]), ("wrong_value", "wrong_zero_sign"))

        junit = ElementTree.parse(self.folder / "out/junit.xml").getroot()
        self.assertEqual([failure.get("type") for failure in junit.iter("failure")], kinds)
        self.assertEqual(junit.get("failures"), str(len(kinds)))

        page = Page((self.folder / "out/report.html").read_text())
        self.assertIn("#finding-1", page.values("href"))
        self.assertLessEqual(page.values("href"), {f"#{name}" for name in page.values("id")})
        self.assertEqual(page.values("src"), set())
        for finding in findings:
            self.assertIn(finding["diagnosis"], page.text)
            self.assertIn(finding["replay"], page.text)

    def test_another_programs_reports_are_kept(self) -> None:
        theirs = {"report.json": "{}", "report.html": "<p>mine", "junit.xml": "<testsuites/>"}
        for name, text in theirs.items():
            self.write(f"out/{name}", text)
        self.write("out/junit.xml.1", "taken")
        self.assertIn("kept as junit.xml.2", self.opcert(0, *RUN_PLUGIN))
        self.assertNotIn("kept as", self.opcert(0, *RUN_PLUGIN))
        kept = {path.read_text() for path in (self.folder / "out").glob("*.[0-9]")}
        self.assertEqual(kept, {*theirs.values(), "taken"})
        self.assertTrue(self.report()["complete"])

    def test_every_printed_command_replays_its_finding(self) -> None:
        self.env["FAULTS"] = "strided zero"
        backend = shutil.copy(PLUGIN, self.folder / "it's $(my) lib.so")
        output = self.opcert(1, "run", "--profile=quick", "--backend", backend)
        findings = self.report()["findings"]
        before = self.snapshot("out")
        commands = re.findall(r"^  (.*opcert'? replay .*)$", output, re.M)
        self.assertEqual(len(commands), len(findings))
        for command, finding in zip(commands, findings, strict=True):
            replayed, _ = self.expect(1, ["sh", "-c", command])
            self.assertIn(f"FAIL round  {finding['kind']}", replayed)
        self.assertLessEqual(before.items(), self.snapshot("out").items())

        self.env["FAULTS"] = ""
        before = self.snapshot("out/findings")
        self.opcert(0, "replay", "out/findings", "--backend", PLUGIN, "--out", "out")
        self.assertEqual(self.snapshot("out/findings"), before)
        self.assertEqual(self.report()["counts"]["passed"], len(findings))
        self.opcert(0, "run", "--profile=quick", "--backend", backend)
        self.assertEqual(self.snapshot("out/findings"), {})

    def test_a_backends_text_stays_text(self) -> None:
        self.env["FAULTS"] = "awkward"
        shown = r"<script>alert(1)</script>]]>&amp; \x1b[2J\x01\xff"
        output = self.opcert(1, *RUN_PLUGIN)
        self.assertIn(f"| printed {shown}", output)
        self.assertNotRegex(output, r"[\x00-\x09\x0b-\x1f]")
        self.assertIn("&amp; \x1b[2J\x01\ufffd", self.report()["findings"][0]["message"])
        junit = ElementTree.parse(self.folder / "out/junit.xml").getroot()
        self.assertIn(shown, junit.findtext(".//failure") or "")
        page = Page((self.folder / "out/report.html").read_text())
        self.assertIn(shown, page.text)
        self.assertNotIn("script", [tag for tag, _ in page.tags])

    def test_a_failed_write_leaves_the_earlier_report(self) -> None:
        self.env["FAULTS"] = "zero"
        self.opcert(1, *RUN_PLUGIN)
        before = self.snapshot("out")
        self.env["FAULTS"] = "strided zero"
        # With room for nothing no case runs. With room for all but the page, findings are shown.
        for room, ran in ((100, False), (4096, True)):
            limit = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room, room))
            out, error = self.expect(2, [OPCERT, *RUN_PLUGIN], preexec_fn=limit)
            self.assertIn("cannot write out/", error)
            self.assertEqual("FAIL round" in out, ran)
            self.assertEqual(self.snapshot("out"), before)


class KnownFailures(ProgramTest):
    def test_a_known_hang_hides_nothing(self) -> None:
        entry = 'format = 1\n[[known]]\nop = "round"\nconditions = ["input:empty"]\nreason = "r"\n'
        self.write("hang.toml", entry + 'kinds = ["hang"]\n')
        self.write("any.toml", entry)
        self.env["FAULTS"] = "hang long"
        self.opcert(1, *RUN_PLUGIN, "--known", "hang.toml")
        self.assertEqual([f["kind"] for f in self.report()["findings"]], ["unwritten_output"])
        self.env["FAULTS"] = "hang"
        self.assertIn("known to hang", self.opcert(0, *RUN_PLUGIN, "--known", "hang.toml"))
        output = self.opcert(2, *RUN_PLUGIN, "--known", "any.toml", "--timeout", "0.3")
        self.assertIn("given up", output)

    def test_skipped_cases_are_not_run(self) -> None:
        entry = 'format = 1\n[[known]]\nop = "round"\nconditions = ["input:empty"]\nreason = "r"\n'
        self.write("skip.toml", entry + "skip = true\n")
        self.env["FAULTS"] = "hang"
        self.assertIn("not to be run", self.opcert(0, *RUN_PLUGIN, "--known", "skip.toml"))
        self.assertGreater(self.report()["counts"]["not_run"], 0)
        self.assertEqual(self.report()["counts"]["known"], 0)

    def test_from_draft_to_stale(self) -> None:
        self.env["FAULTS"] = "zero"
        self.opcert(1, *RUN_PLUGIN, "--write-known")
        failed = self.report()["counts"]["failed"]
        self.opcert(0, *RUN_PLUGIN, "--known", "known.toml")
        counts = self.report()["counts"]
        self.assertEqual((counts["known"], counts["failed"]), (failed, 0))

        # Another fault of the same op is still a finding, and is added after what is there.
        self.env["FAULTS"] = "zero strided"
        first = (self.folder / "known.toml").read_text()
        self.opcert(1, *RUN_PLUGIN, "--known", "known.toml", "--write-known")
        self.assertEqual({f["kind"] for f in self.report()["findings"]}, {"wrong_value"})
        self.assertTrue((self.folder / "known.toml").read_text().startswith(first))
        self.opcert(0, *RUN_PLUGIN, "--known", "known.toml")

        self.env["FAULTS"] = ""
        self.assertIn("STALE known.toml:3", self.opcert(1, *RUN_PLUGIN, "--known", "known.toml"))
        self.assertNotEqual(
            ElementTree.parse(self.folder / "out/junit.xml").find(".//failure"), None
        )
        self.opcert(0, *RUN_PLUGIN, "--known", "known.toml", "--shard", "0/2")


class Config(ProgramTest):
    def test_defaults_and_flags(self) -> None:
        self.write(
            "project/opcert.toml",
            "backend = 'mine.so'\nprofile = 'quick'\nout = 'reports'\nseed = 7\n"
            "[op-accuracy]\nround = 'fast'\n",
        )
        shutil.copy(PLUGIN, self.folder / "project/mine.so")
        self.env["FAULTS"] = "strided"
        output = self.opcert(1, "run", "--config", "project/opcert.toml", "--seed", "8")
        self.assertIn("--backend project/mine.so --accuracy fast", output)
        report = self.report("project/reports")
        self.assertEqual((report["seed"], report["options"]["profile"]), (8, "quick"))

    def test_is_found_in_the_current_folder(self) -> None:
        self.write("opcert.toml", "backend = 'host'\nops = ['cat']\nprofile = 'quick'\n")
        self.assertIn("with opcert.toml", self.opcert(0, "run"))
        self.assertEqual(list(self.report()["ops"]), ["cat"])
        self.opcert(0, "replay", CASES / "round.json")
        self.write("opcert.toml", "[op-accuracy]\nrond = 'fast'\n")
        self.assertIn('did you mean "round"', self.opcert(2, *RUN_PLUGIN))
        self.opcert(0, *RUN_PLUGIN, "--no-config")
