"""report.html as a browser shows it, and summary.md and junit.xml as their readers parse them."""

import json
import os
import shutil
import time
import unittest
import xml.etree.ElementTree as ElementTree

from browser import CHROMIUM, Browser
from files_test import Page
from program import PLUGIN, RUN_PLUGIN, ProgramTest

CMARK = shutil.which("cmark-gfm")
MARKUP = (
    "</pre></title>\"'--><!--/sweep-->]]><script>alert(1)</script><img src=probe onerror=alert(1)>"
    "&amp; ``` `` \\| | [a](probe) ![a](probe) **b** $(c) ../d"
)
HOSTILE = MARKUP + "\x1b\u202e\udcff\n````\n# <h5>heading</h5>"
SHOWN = MARKUP + r"\x1b\xe2\x80\xae\xff"
IN_VIEW = "e.getBoundingClientRect().top >= 0 && e.getBoundingClientRect().top < innerHeight"


class PagesTest(ProgramTest):
    def write_sample(self, text: str) -> None:
        self.expect(0, [os.environ["SAMPLE_REPORT"], "out", text])


@unittest.skipUnless(CHROMIUM, "Chromium is not installed")
class InBrowser(PagesTest):
    @classmethod
    def setUpClass(cls) -> None:
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def open(self, **size: int) -> Browser:
        self.browser.open(self.folder / "out/report.html", **size)
        return self.browser

    def assert_inert(self) -> None:
        browser = self.browser
        self.assertEqual(browser.each("script, h5, [onerror], [src=probe]"), [])
        self.assertEqual(browser.seen("Log.entryAdded"), [])
        urls = [event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")]
        self.assertEqual(
            [url for url in urls if not url.startswith("data:")],
            [(self.folder / "out/report.html").as_uri()],
        )
        self.assertTrue(all(browser.each("a", "!!document.getElementById(e.hash.slice(1))")))

    def test_from_the_verdict_to_a_finding(self) -> None:
        self.env["FAULTS"] = "strided"
        self.opcert(1, "run", "--backend", PLUGIN)
        finding = self.report()["findings"][0]
        browser = self.open(height=600)
        self.assertRegex(browser.each("h1")[0], "^FAILED: ")
        self.assertEqual(browser.each("h1, #certified th", IN_VIEW), [True] * 5)
        self.assertRegex(browser.each(".matrix td")[0], "^✗ (none|dense|rows)")
        self.assertEqual(browser.each(":target"), [])

        browser.click(".matrix td a")
        self.assertEqual(browser.each(":target h4", IN_VIEW), [True])
        self.assertIn(finding["diagnosis"], browser.each(":target h4")[0])
        self.assertEqual(len(browser.each(":target .map b")), finding["mismatch"]["count"])
        browser.click(":target .command")
        self.assertEqual(browser.value("getSelection().toString()").strip(), finding["replay"])
        self.assert_inert()

    def test_by_keyboard(self) -> None:
        self.env["FAULTS"] = "zero"
        self.opcert(1, *RUN_PLUGIN)
        browser = self.open()
        failed = self.report()["counts"]["failed"]
        stops = []
        for _ in range(5):
            browser.press("Tab")
            stops += browser.each(":focus")
        parts = ["Ops and dtypes", "Findings (1)", "What was covered"]
        self.assertEqual(stops, [*parts, "round", f"✗ {failed} failed"])
        browser.press("Enter")
        self.assertIn("FAIL wrong_zero_sign", browser.each(":target h4")[0])

    def test_a_sweeps_plots_stay_in_the_next_report(self) -> None:
        chosen = ("--backend", "host", "--ops", "neg", "--dtypes", "f16")
        self.opcert(0, "sweep", *chosen)
        self.opcert(0, "run", "--profile", "quick", *chosen)
        browser = self.open()
        self.assertIn("profile quick", browser.each("header")[0])
        self.assertEqual(browser.each("#sweep img", "e.naturalWidth > 0"), [True])
        self.assert_inert()

    def test_a_large_run(self) -> None:
        self.write_sample("x")
        self.assertLess((self.folder / "out/report.html").stat().st_size, 3 << 20)
        began = time.monotonic()
        browser = self.open()
        self.assertIn("1,008,000 passed, 2,800 failed", browser.each("header")[0])
        self.assertEqual(browser.each(".matrix tbody th")[79:81], ["op1119x", "op1000x"])
        cells = browser.each(".matrix tbody tr:first-child td")
        self.assertEqual(cells, ["✗ dense*"] * 5 + ["✓ stridedE"] * 7)
        browser.click(".matrix tbody tr:nth-child(80) td:nth-child(6) a")
        self.assertEqual(browser.each(":target", f"[e.id, {IN_VIEW}]"), [["finding-400", True]])
        self.assertEqual(browser.each(":target .map span > *"), ["\u00d7", "", ""] * 32)
        # The limit is for a page that has become unusable, and leaves room for a busy machine.
        self.assertLess(time.monotonic() - began, 60)
        self.assertEqual(browser.each("#sweep img", "e.naturalWidth"), [300])

    def test_text_stays_text(self) -> None:
        self.write_sample(HOSTILE)
        browser = self.open(width=400)
        self.assert_inert()
        for place in ("title", "h1", ".matrix tbody th", "h4", "#known td", "#sweep figcaption"):
            self.assertIn(SHOWN, browser.each(place)[0], place)
        self.assertLessEqual(browser.value("document.documentElement.scrollWidth"), 400)
        self.assertEqual(len(list((self.folder / "out/findings").iterdir())), 400)

    def test_the_text_of_a_real_backend_and_case_file(self) -> None:
        self.env["FAULTS"] = "awkward"
        case = {"name": MARKUP, "op": "round", "call": "out"}
        case |= {"inputs": [{"dtype": "f32", "shape": [2]}], "out": {"dtype": "f32", "shape": [2]}}
        self.write("<h5>.json", json.dumps({"format": 1, "cases": [case]}))
        self.opcert(1, "replay", "<h5>.json", "--backend", PLUGIN)
        article = self.open().each("article")[0]
        self.assert_inert()
        self.assertIn(MARKUP, article)
        self.assertIn(r"<script>alert(1)</script>]]>&amp; \x1b[2J\x01\xff", article)


class OtherFormats(PagesTest):
    def rendered_summary(self) -> Page:
        options = ["--unsafe", "-e", "table", "-e", "autolink", "-e", "strikethrough"]
        return Page(self.expect(0, [str(CMARK), *options, "out/summary.md"])[0])

    @unittest.skipUnless(CMARK, "cmark-gfm is not installed")
    def test_the_summary_of_a_run(self) -> None:
        self.env["FAULTS"] = "strided zero"
        self.opcert(1, *RUN_PLUGIN)
        text = self.rendered_summary().text
        self.assertIn("FAILED: " + self.report()["result"], text)
        for finding in self.report()["findings"]:
            self.assertIn(finding["replay"], text)

    @unittest.skipUnless(CMARK, "cmark-gfm is not installed")
    def test_markdown_stays_text_and_short(self) -> None:
        self.write_sample(HOSTILE)
        self.assertLess((self.folder / "out/summary.md").stat().st_size, 65536)
        page = self.rendered_summary()
        tags = [tag for tag, _ in page.tags]
        own = "h2 h3 p ul li strong code pre table thead tbody tr th td"
        self.assertEqual(set(tags), set(own.split()))
        self.assertEqual(tags.count("strong"), 10)  # six facts, and four words explained
        self.assertIn(SHOWN, page.text)
        self.assertRegex(page.text, r"\d+ more are in report.html")

    def test_junit(self) -> None:
        self.write_sample(HOSTILE)
        root = ElementTree.parse(self.folder / "out/junit.xml").getroot()
        # A test per op and dtype, one for the stale entry, and one for the run's early end.
        totals = [root.get(key) for key in ("tests", "failures", "errors")]
        self.assertEqual(totals, ["1442", "401", "1"])
        self.assertIn(SHOWN, root.find(".//failure").get("message"))
        verdict = root.find("testsuite/properties/property[@name='verdict.f32']")
        self.assertEqual(verdict.get("value"), "strided + empty")
