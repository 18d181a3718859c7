"""Every link of the manual leads somewhere, and so does every page that the harness names."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [
    *(ROOT / name for name in ("README.md", "CHANGELOG.md", "tests/zoo/README.md")),
    *sorted((ROOT / "docs").rglob("*.md")),
]
FENCED = re.compile(r"^ *```.*?^ *```", re.M | re.S)
LINK = re.compile(r'`[^`]*`|(?:\]\(|src=")([^)"\s]+)')


def prose(page: Path) -> str:
    return FENCED.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page: Path, link: str) -> bool:
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def broken_links(page: Path, text: str) -> list[str]:
    relative = [link for link in LINK.findall(text) if link and "://" not in link]
    return [link for link in relative if not leads_somewhere(page, link)]


class Links(unittest.TestCase):
    def test_links_lead_somewhere(self) -> None:
        for page in PAGES:
            with self.subTest(page=str(page)):
                self.assertEqual(broken_links(page, prose(page)), [])

    def test_pages_that_the_harness_names_exist(self) -> None:
        named = {
            (str(file), page)
            for file in (ROOT / "harness").rglob("*")
            if file.suffix in (".h", ".cpp", ".py")
            for page in re.findall(r"\bdocs/[\w/#.-]*\w", file.read_text())
        }
        self.assertTrue(named)
        self.assertEqual([one for one in named if not leads_somewhere(PAGES[0], one[1])], [])

    def test_the_check_sees_a_broken_link(self) -> None:
        text = '[a](#limits) [b](#no-such) [c](docs/none.md) `[d](code)` <img src="none.png">'
        self.assertEqual(broken_links(PAGES[0], text), ["#no-such", "docs/none.md", "none.png"])


if __name__ == "__main__":
    unittest.main()
