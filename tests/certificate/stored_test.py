"""What is done with a stored report: verifying, signing, opening and comparing it."""

import copy
import json
import shutil
import subprocess
from collections.abc import Callable, Iterator
from typing import Any

from program import FIXTURES, OPCERT, QUICK, QUIRKY, ProgramTest, essence, results

FAULTY = "neg:domain:f32 neg:skips:inner-stride abs:domain:f32"
KNOWN_NEG = 'format = 1\n[[known]]\nop = "neg"\nreason = "r"\n'


def set_results(report: Any, op: str, letters: str) -> None:
    """With counts to match, as a careful forger would. All cases are of f32."""
    report["plans"][op]["results"] = letters
    passed = letters.count("p")
    counts = report["ops"][op] | {
        "passed": passed,
        "failed": len(letters) - passed - letters.count("-"),
    }
    report["ops"][op] = report["op_details"][op]["dtypes"]["f32"] = counts
    report["counts"] = {key: sum(one[key] for one in report["ops"].values()) for key in counts}


def drop_last_case(report: Any) -> None:
    set_results(report, "abs", results(report, "abs")[:-1])


def shorten_plan(report: Any) -> None:
    drop_last_case(report)
    report["plans"]["abs"]["cases"] -= 1


def leave_out_failures(report: Any) -> None:
    set_results(report, "neg", "".join(x if x == "p" else "-" for x in results(report, "neg")))
    report.update(findings=[], exit_status=0, result="no findings")


def drop_op(report: Any) -> None:
    for key in ("ops", "op_details", "plans"):
        del report[key]["abs"]
    report["counts"] = report["ops"]["neg"]


def edit(path: str, value: Any) -> Callable[[Any], None]:
    def apply(report: Any) -> None:
        *keys, last = [int(key) if key.isdigit() else key for key in path.split(".")]
        for key in keys:
            report = report[key]
        report[last] = value

    return apply


def paths_in(value: Any, start: str = "") -> Iterator[str]:
    """Of a list, only those into its first item."""
    items = value.items() if isinstance(value, dict) else enumerate(value[:1])
    for key, item in items:
        if "." in str(key):
            continue
        yield f"{start}{key}"
        if isinstance(item, dict | list):
            yield from paths_in(item, f"{start}{key}.")


def with_keys_of(old: Any, new: Any) -> Any:
    """`new` without the keys that releases since `old` have added."""
    if isinstance(old, dict):
        return {key: with_keys_of(value, new[key]) for key, value in old.items()}
    if isinstance(old, list):
        return [with_keys_of(*pair) for pair in zip(old, new, strict=True)]
    return new


class Verify(ProgramTest):
    def reject(self, report: Any, changes: list[tuple[Callable[[Any], None], str]]) -> None:
        self.assertIn("No case was run", self.opcert(0, "report", "verify", self.store(report)))
        for change, why in changes:
            tampered = copy.deepcopy(report)
            change(tampered)
            with self.subTest(why=why):
                output = self.opcert(1, "report", "verify", self.store(tampered))
                self.assertIn(why, output)
                self.assertIn("REJECTED", output)

    def test_tampering_with_results_shows(self) -> None:
        self.reject(
            self.run_quirky(1, FAULTY, *QUICK),
            [
                (drop_last_case, "1 case without a result"),
                (shorten_plan, "abs: the plan has"),
                (leave_out_failures, "is left out, which the run's options do not explain"),
                (drop_op, "digest is not that of the ops"),
                (edit("counts.passed", 7), "counts.passed is 7"),
                (edit("ops.neg.failed", 0), "neg: its counts are"),
                (edit("findings", []), "but its findings have 0"),
                (edit("exit_status", 0), "the result is"),
                (edit("seed", 2), "abs: the plan"),
                (edit("plans.abs.domain", {}), "abs: the plan"),
            ],
        )

    def test_failures_cannot_be_made_milder(self) -> None:
        def soften(report: Any) -> None:
            for finding in report["findings"]:
                finding.update(kind="inaccurate", severity="pedantic", fails_run=False)
            report["options"]["fail_on"] = "value"
            report.update(exit_status=0, result="1 finding milder than --fail-on value")

        def soften_cases_too(report: Any) -> None:
            soften(report)
            report["findings"][0]["case_kinds"] = ["inaccurate"]

        self.reject(
            self.run_quirky(1, "neg:domain:f32 neg:skips:always", *QUICK),
            [
                (soften, "graver than their finding"),
                (soften_cases_too, "its findings do not have the kinds"),
                (edit("findings.0.first_index", 10**9), "begins at case 1000000000"),
            ],
        )

    def test_a_finding_may_join_kinds_and_have_another_itself(self) -> None:
        report = self.run_quirky(1, FAULTY + " neg:refuses:empty", *QUICK)
        self.assertGreater(len(report["findings"]), 1)
        first, *others = report["findings"]
        for other in others:
            first["count"] += other["count"]
            first["case_kinds"] += [x for x in other["case_kinds"] if x not in first["case_kinds"]]
            first["scope"]["conditions"] = []
        first.update(kind="unstable")
        report.update(findings=[first], result="1 finding")
        self.opcert(0, "report", "verify", self.store(report))

    def test_failures_cannot_change_their_dtype(self) -> None:
        def move(key: str) -> Callable[[Any], None]:
            def apply(report: Any) -> None:
                dtypes = report["op_details"]["neg"]["dtypes"]
                dtypes["f32"][key] += dtypes["f16"][key]
                dtypes["f16"][key] = 0
                for finding in report["findings"]:
                    finding["scope"]["dtypes"] = ["f16", "f32"]

            return apply

        def narrow_findings(report: Any) -> None:
            for finding in report["findings"]:
                finding["scope"]["dtypes"] = ["f64"]

        (self.folder / "known.toml").write_text(KNOWN_NEG + 'kinds = ["refused_valid"]\n')
        quirks = "neg:domain:f16+f32 neg:refuses:empty neg:skips:f16"
        report = self.run_quirky(1, quirks, *QUICK, "--known", "known.toml")
        self.reject(
            report,
            [
                (move("failed"), "counted under other dtypes"),
                (move("known"), "counted under other dtypes"),
                (edit("known_failures.0.scope.dtypes", ["f32"]), "no entry covers the dtype"),
                (narrow_findings, "no finding covers the dtype"),
            ],
        )

    def test_what_was_checked_cannot_be_overstated(self) -> None:
        report = self.run_quirky(0, "neg:domain:f32", *QUICK)
        self.assertEqual(report["checks_not_made"], ["wrong_stream"])
        self.reject(
            report,
            [
                (edit("op_details.neg.feature_pairs", 999999), "and the report 999,999"),
                (edit("backend.memory", "own"), "checks_not_made lacks stray_read"),
                (edit("backend.memory", "cuda"), "checks_not_made has wrong_stream"),
                (edit("checks_not_made", ["fallback"]), "checks_not_made has fallback"),
            ],
        )
        rerun = ("--backend", QUIRKY, "--sample", "5")
        report["checks_not_made"] = []
        output = self.opcert(1, "report", "verify", self.store(report), *rerun)
        self.assertIn("checks_not_made lacks wrong_stream", output)
        report["backend"]["memory"] = "cuda"
        output = self.opcert(1, "report", "verify", self.store(report), *rerun)
        self.assertIn("another kind of memory", output)

    def test_tampering_with_verdicts_shows(self) -> None:
        report = self.run_quirky(
            0, "neg:lacks:inner-stride", "--dtypes", "f32", "--accuracy", "fast"
        )
        self.reject(
            report,
            [
                (edit("verdicts.neg.f32.level", "strided"), 'neg f32: the verdict is "strided'),
                (edit("verdicts.neg.f32.extensions", ["large"]), "rows + large"),
                (edit("verdicts.neg.f32.accuracy", "strict"), '(fast)"'),
                (edit("verdicts.neg.f64", report["verdicts"]["neg"]["f32"]), 'give "no verdict"'),
                (edit("options.profile", "full"), "neg: the plan has"),
                (edit("classes.neg.0.results", "1p"), "its classes do not add up"),
                (edit("classes.neg.0.dtypes", ["f64"]), "its classes are not those"),
            ],
        )

    def test_only_a_rerun_shows_forged_results(self) -> None:
        report = self.run_quirky(0, "neg:domain:f32 abs:domain:f32", *QUICK)
        rerun = ("--backend", QUIRKY, "--sample")
        output = self.opcert(0, "report", "verify", "out", *rerun, "all")
        passed = f"{report['counts']['passed']:,}"
        self.assertIn(f"{passed} of the report's {passed} passed cases", output)

        # For a faulty backend, that report is a forgery without a flaw.
        self.env["QUIRKS"] = FAULTY
        self.opcert(0, "report", "verify", "out")
        output = self.opcert(1, "report", "verify", "out", *rerun, "200", "--seed", "1")
        self.assertRegex(output, r"neg: \d+ cases that passed in the report did not here")
        self.env["QUIRKS"] = "neg:domain:f32 abs:domain:f32 abs:domain:contiguous"
        self.assertIn("abs: its domain is", self.opcert(1, "report", "verify", "out", *rerun, "5"))
        report["backend"]["sha256"] = "0" * 64
        hashes = report["backend"]["library_hashes"]
        self.assertRegex(hashes["libc.so.6"], "^[0-9a-f]{64}$")
        hashes.update({"libc.so.6": "1" * 64, "libdnnl.so.3": "2" * 64})
        output = self.opcert(1, "report", "verify", self.store(report), *rerun, "5")
        self.assertIn("another file", output)
        self.assertIn(f"libdnnl.so.3 is {'2' * 64} in the report, but not loaded here", output)
        self.assertNotIn("libc.so.6", output)

    def test_a_report_from_elsewhere_needs_no_backend(self) -> None:
        report = self.run_quirky(0, "neg:domain:f32", *QUICK)
        report["backend"].update(device="another device", file="/no/such.so", libraries={"a": "1"})
        report["options"].update(backend="/no/such.so", jobs=64)
        (self.folder / "opcert.toml").write_text('backend = "no/such.so"\nseed = 9\n')
        self.assertIn("VERIFIED", self.opcert(0, "report", "verify", self.store(report)))

    def test_signing_as_the_guide_shows_it(self) -> None:
        if not shutil.which("ssh-keygen"):
            self.skipTest("no ssh-keygen")
        shutil.copy(FIXTURES / "report.json", self.folder)
        self.expect(0, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key")
        (self.folder / "report.json.sig").write_text("an old signature")
        guide = (FIXTURES.parents[2] / "docs/guide/vendors.md").read_text()
        recipe = next(line for line in guide.splitlines() if line.startswith("ssh-keygen -Y sign"))
        self.expect(0, "sh", "-c", recipe, stdin=subprocess.DEVNULL)
        (self.folder / "signers").write_text("vendor " + (self.folder / "key.pub").read_text())
        check = ["ssh-keygen", "-Y", "verify", "-f", "signers", "-I", "vendor", "-n", "opcert"]
        check += ["-s", "report.json.sig"]
        self.opcert(0, "report", "show", "report.json", "--out", "pages")
        signed = (self.folder / "report.json").read_bytes()
        self.expect(0, *check, input=signed)
        self.expect(255, *check, input=signed.replace(b'"rows"', b'"strided"'))


class Reading(ProgramTest):
    def test_files_of_format_1_open(self) -> None:
        stored = json.loads((FIXTURES / "report.json").read_text())
        output = self.opcert(0, "report", "show", FIXTURES / "report.json", "--out", "out")
        self.assertIn("FAIL neg  unwritten_output", output)
        self.assertRegex(output, r"rows, strict, .*\n +neg\n")
        self.assertEqual(essence(with_keys_of(stored, self.report())), essence(stored))
        self.assertIn("unwritten_output", (self.folder / "out/report.html").read_text())
        self.assertIn("remaining", self.opcert(0, "report", "diff", FIXTURES, "out"))

        self.env["QUIRKS"] = "neg:skips:inner-stride"
        replay = ("replay", FIXTURES / "case.json", "--backend", QUIRKY)
        self.assertIn("unwritten_output", self.opcert(1, *replay))
        self.assertIn("1 known", self.opcert(0, *replay, "--known", FIXTURES / "known.toml"))

    def test_a_report_of_another_release_diffs_and_names_its_suite(self) -> None:
        old = json.loads((FIXTURES / "report.json").read_text())
        old["version"] = old["suite"]["version"] = "0.0.9"
        for plan in old["plans"].values():
            plan["digest"] = "0123456789abcdef"
        name = self.store(old)
        self.assertIn("its plans need opcert 0.1.0", self.opcert(2, "report", "verify", FIXTURES))
        self.run_quirky(0, "neg:domain:f32", "--ops", "neg")
        output = self.opcert(0, "report", "diff", name, "out")
        self.assertRegex(output, r"not tried +neg  unwritten_output")
        self.assertRegex(output, r"neg f32: rows .* -> strided")
        self.opcert(1, "report", "diff", "out", name)

    def test_bad_files_are_refused_by_name(self) -> None:
        text = (FIXTURES / "report.json").read_text()
        for change, why in [
            (edit("format", 2), "format 2 is newer than this opcert"),
            (edit("counts.passed", -1), "counts.passed: must be a whole number"),
            (edit("plans.neg.results", "9x"), "no result of a case"),
            (edit("plans.neg.results", "4000000000p"), "more results than"),
            (edit("plans.neg.cases", 10**12), "plans.neg.cases"),
            (edit("verdicts.neg.f32.level", "gold"), 'unknown level "gold"'),
            (edit("verdicts.neg.float32", {}), "must be called f32"),
            (edit("findings.0.case", "{}"), "findings[0].case"),
            (edit("findings.0.mismatch.window.shape", [99, 99]), "window"),
            (edit("options", None), '"options" is missing'),
        ]:
            report = json.loads(text)
            change(report)
            with self.subTest(why=why):
                self.assertIn(why, self.opcert(2, "report", "show", self.store(report)))
        for content in ["", "[]", text[:999], text.replace('"seed"', '"format"'), "[" * 99999]:
            (self.folder / "bad.json").write_text(content)
            self.assertIn("bad.json:", self.opcert(2, "report", "verify", "bad.json"))
        self.assertIn("case file", self.opcert(2, "report", "merge", FIXTURES / "case.json"))
        self.assertIn("No such file", self.opcert(2, "report", "diff", "a", "b"))

    def test_no_value_of_the_wrong_type_crashes_it(self) -> None:
        text = (FIXTURES / "report.json").read_text()
        for path in paths_in(json.loads(text)):
            report = json.loads(text)
            edit(path, [[]])(report)
            result = subprocess.run(
                [OPCERT, "report", "show", self.store(report)], cwd=self.folder, capture_output=True
            )
            self.assertIn(result.returncode, (0, 2), f"{path}: {result.stderr!r}")

    def test_bad_usage(self) -> None:
        for words, why in [
            ((), "diff, merge, show, verify"),
            (("verfy", "a"), 'did you mean "verify"'),
            (("diff", "a"), "takes 2 reports"),
            (("merge",), "takes the reports"),
            (("diff", "a", "b", "--out", "c"), "--out is no flag"),
            (("verify", FIXTURES, "--sample", "5"), "needs --backend"),
            (("verify", FIXTURES, "--backend", "host", "--sample", "0"), "--sample"),
        ]:
            self.assertIn(why, self.opcert(2, "report", *words))


class Diff(ProgramTest):
    def test_findings_are_new_fixed_or_remaining(self) -> None:
        both = "neg:domain:f32 abs:domain:f32 sign:domain:f32 sign:refuses:rank5"
        self.run_quirky(1, both + " neg:refuses:empty", *QUICK, out="a")
        self.run_quirky(1, both + " abs:skips:gaps", *QUICK, out="b")
        self.run_quirky(1, both, *QUICK, out="c")
        output = self.opcert(1, "report", "diff", "a", "b")
        self.assertRegex(output, r"! new +abs  unwritten_output")
        self.assertRegex(output, r"fixed +neg  refused_valid")
        self.assertRegex(output, r"remaining +sign  refused_valid")
        self.assertIn("no regression", self.opcert(0, "report", "diff", "a", "c"))

        self.run_quirky(0, both, *QUICK, "--ops", "abs", out="narrow")
        output = self.opcert(0, "report", "diff", "a", "narrow")
        self.assertRegex(output, r"not tried +neg")
        self.assertNotIn("fixed", output)

    def test_to_lose_a_pass_without_a_finding_is_a_regression(self) -> None:
        right = "neg:domain:f32 abs:domain:f32"
        self.run_quirky(0, right, *QUICK, out="a")
        (self.folder / "known.toml").write_text(KNOWN_NEG)
        for quirks, options, why in [
            (right + " neg:lacks:rank5", (), "passed -> unsupported"),
            (right + " neg:domain:contiguous", (), "passed -> unsupported"),
            ("abs:domain:f32", (), "passed -> unsupported"),
            (right + " neg:refuses:empty", ("--known", "known.toml"), "passed -> known to fail"),
        ]:
            with self.subTest(quirks=quirks):
                self.run_quirky(0, quirks, *QUICK, *options, out="b")
                self.assertIn(why, self.opcert(1, "report", "diff", "a", "b"))
                self.opcert(0, "report", "diff", "b", "a")

    def test_another_fault_on_known_cases_is_new(self) -> None:
        (self.folder / "known.toml").write_text(KNOWN_NEG + 'kinds = ["refused_valid"]\n')
        known = ("--known", "known.toml")
        self.run_quirky(0, "neg:domain:f32 neg:refuses:gaps", *QUICK, *known, out="a")
        for options in (known, ()):
            self.run_quirky(1, "neg:domain:f32 neg:skips:gaps", *QUICK, *options, out="b")
            output = self.opcert(1, "report", "diff", "a", "b")
            self.assertRegex(output, r"! new +neg  unwritten_output")
            self.assertRegex(output, r"! cases +neg: \d+ known to fail -> failed with unwritten")

        # The same fault, without its entry.
        self.run_quirky(1, "neg:domain:f32 neg:refuses:gaps", *QUICK, out="c")
        self.assertRegex(self.opcert(0, "report", "diff", "a", "c"), r"remaining +neg  refused")
        output = self.opcert(1, "report", "diff", "c", "b")
        self.assertRegex(output, r"! cases +neg: \d+ failed with refused_valid -> failed with unw")

    def test_other_cases_are_compared_by_their_shares(self) -> None:
        (self.folder / "known.toml").write_text(KNOWN_NEG)
        for effect, options in (("lacks", ()), ("refuses", ("--known", "known.toml"))):
            few = f"neg:domain:f32 neg:{effect}:empty"
            self.run_quirky(0, few, *QUICK, *options, out="a")
            self.run_quirky(0, few, *QUICK, *options, "--seed", "2", out="b")
            self.opcert(0, "report", "diff", "a", "b")
            self.run_quirky(0, f"{few} neg:{effect}:gaps", *QUICK, *options, "--seed", "2", out="c")
            self.assertIn("neg f32: passed -> ", self.opcert(1, "report", "diff", "a", "c"))

    def test_a_lower_verdict_is_a_regression(self) -> None:
        self.run_quirky(0, "neg", "--dtypes", "f32", out="a")
        self.run_quirky(0, "neg", "--dtypes", "f32", "--accuracy", "fast", out="b")
        self.assertRegex(
            self.opcert(1, "report", "diff", "a", "b"), r"! verdict +neg f32: .*\(fast\)"
        )
        self.opcert(0, "report", "diff", "b", "a")
