"""Levels and extensions: what each kind of fault and each declared limit costs."""

import hashlib
from pathlib import Path
from typing import Any

from program import QUICK, QUIRKY, ProgramTest

# What a right unary op earns for f32 in the standard profile, where no other dtype is run.
# `errors` takes the others too: an `out` of another dtype has to be refused.
UNARY = {"empty", "special-values", "high-rank", "negative-strides"}
AT_UNIT_STRIDE = UNARY - {"negative-strides"}
FILES = ("report.html", "summary.md", "junit.xml")


def claim(report: Any, op: str, dtype: str = "f32") -> tuple[str, set[str]]:
    verdict = report["verdicts"][op][dtype]
    return verdict["level"], set(verdict["extensions"])


class Verdicts(ProgramTest):
    def check(self, status: int, table: dict[str, tuple[str, str, set[str]]]) -> Any:
        """Gives each op its quirk, and expects its level and extensions."""
        quirks = " ".join(f"{op}:{row[0]}" for op, row in table.items())
        report = self.run_quirky(status, quirks, "--dtypes", "f32")
        for op, (quirk, level, extensions) in table.items():
            with self.subTest(quirk=quirk):
                self.assertEqual(claim(report, op), (level, extensions))
        return report

    def test_a_case_that_does_not_pass_costs_its_level_or_extension(self) -> None:
        report = self.check(
            1,
            {
                "neg": ("lacks:inner-stride", "rows", AT_UNIT_STRIDE),
                "abs": ("lacks:gaps", "dense", AT_UNIT_STRIDE),
                "sign": ("lacks:unaligned", "dense", AT_UNIT_STRIDE),
                "floor": ("lacks:long", "none", set()),
                "ceil": ("refuses:empty", "strided", UNARY - {"empty"}),
                "trunc": ("lacks:nan", "strided", UNARY - {"special-values"}),
                "log": ("lacks:subnormal", "strided", UNARY - {"special-values"}),
                "sqrt": ("lacks:rank5", "strided", UNARY - {"high-rank"}),
                "rsqrt": ("lacks:negative", "strided", UNARY - {"negative-strides"}),
                "exp": ("lacks:negative-rank5", "strided", AT_UNIT_STRIDE - {"high-rank"}),
            },
        )
        self.assertRegex(report["verdicts"]["abs"]["f32"]["why_not_higher"], r"rows: \d+ unsupp")
        self.assertRegex(report["verdicts"]["ceil"]["f32"]["withheld"]["empty"], r"\d+ failed")
        self.assertRegex(self.output, r"dense, strict, .*\n +abs sign\n")

    def test_a_narrow_domain_earns_only_what_it_holds(self) -> None:
        report = self.check(
            0,
            {
                "neg": ("domain:contiguous", "dense", AT_UNIT_STRIDE),
                "abs": ("domain:unit-inner", "rows", AT_UNIT_STRIDE),
                "sign": ("domain:plain", "strided", {"high-rank", "negative-strides"}),
            },
        )
        self.assertEqual(report["counts"]["unsupported"], 0)
        self.assertIn("outside the domain", report["verdicts"]["neg"]["f32"]["why_not_higher"])
        self.assertNotIn("only", self.output.partition("verdicts")[2])

    def test_other_limits_qualify_a_level(self) -> None:
        table = {
            "floor": ("new", "strided", ["new calls"]),
            "ceil": ("rank2", "strided", ["rank 2"]),
            "trunc": ("multiple", "strided", ["last extent a multiple of 8"]),
            "sqrt": ("short", "strided", ["up to 4096 elements"]),
            "round": ("integral", "strided", ["decimals = None or 0"]),
            "log": ("ulp12", "strided", ["within 12 ulp"]),
            "neg": ("base", "strided", ["base aligned to 16 bytes"]),
            "abs": ("base contiguous", "dense", None),
            "sign": ("rows16 contiguous", "dense", ["aligned to 16 bytes"]),
        }
        quirks = [f"{op}:domain:{one}" for op, row in table.items() for one in row[0].split()]
        report = self.run_quirky(0, " ".join(quirks), "--dtypes", "f32")
        for op, (_, level, qualifiers) in table.items():
            verdict = report["verdicts"][op]["f32"]
            self.assertEqual((verdict["level"], verdict.get("qualifiers")), (level, qualifiers), op)
        self.assertIn("high-rank", report["verdicts"]["ceil"]["f32"]["withheld"])
        texts = [(self.folder / "out" / name).read_text() for name in FILES]
        for text in [self.output, *texts]:
            self.assertIn("strided (only: within 12 ulp)", text)
        self.opcert(0, "report", "verify", "out", "--backend", QUIRKY, "--sample", "100")

        # To hide one, a forger has to change the domain, which a rerun then shows.
        del report["verdicts"]["log"]["f32"]["qualifiers"]
        for one in report["classes"]["log"]:
            one.pop("qualifiers", None)
        self.assertIn("12 ulp", self.opcert(1, "report", "verify", self.store(report)))
        del report["plans"]["log"]["domain"]["ulps"]
        report["op_details"]["log"]["domain"] = "any"
        self.opcert(1, "report", "verify", self.store(report), "--backend", QUIRKY)

    def test_a_failure_inside_the_limits_still_costs_the_level(self) -> None:
        report = self.run_quirky(1, "neg:domain:new neg:refuses:long", "--dtypes", "f32")
        self.assertEqual(report["verdicts"]["neg"]["f32"].get("qualifiers"), None)
        self.assertEqual(claim(report, "neg"), ("none", set()))

    def test_a_looser_promise_is_a_regression(self) -> None:
        for ulps in ("8", "12"):
            self.run_quirky(0, f"log:domain:ulp{ulps} log:domain:f32", out=ulps)
        self.assertIn("12 ulp", self.opcert(1, "report", "diff", "8", "12"))
        self.opcert(0, "report", "diff", "12", "8")

    def test_one_dtype_does_not_pay_for_another(self) -> None:
        report = self.run_quirky(1, "neg:domain:f16+f32 neg:refuses:f16")
        self.assertEqual(claim(report, "neg", "f16"), ("none", set()))
        self.assertEqual(claim(report, "neg")[0], "strided")
        self.assertEqual(list(report["verdicts"]["neg"]), ["f16", "f32"])

    def test_no_dtype_earns_a_level_by_missing_a_rare_fault(self) -> None:
        for status, options in [(1, ("--write-known",)), (0, ("--known", "known.toml"))]:
            report = self.run_quirky(status, "neg:refuses:rare", *options)
            verdicts = report["verdicts"]["neg"].values()
            self.assertEqual({one["level"] for one in verdicts}, {"none"})
            reasons = " ".join(one["why_not_higher"] for one in verdicts)
            self.assertIn("smallest case" if status else "in other dtypes", reasons)
        self.opcert(0, "report", "verify", "out")

    def test_a_known_fault_of_one_result_dtype_costs_the_others_promotion_alone(self) -> None:
        (self.folder / "known.toml").write_text('format = 1\n[[known]]\nop = "sum"\nreason = "r"\n')
        report = self.run_quirky(0, "sum:refuses:f16", "--known", "known.toml")
        verdicts = report["verdicts"]["sum"]
        self.assertEqual((verdicts["f16"]["level"], verdicts["f32"]["level"]), ("none", "strided"))
        self.assertNotIn("promotion", verdicts["f32"]["extensions"])

    def test_a_missing_check_costs_every_dtype_its_errors(self) -> None:
        report = self.run_quirky(1, "neg:accepts:f16 sign")
        self.assertEqual(claim(report, "neg"), ("strided", UNARY))
        self.assertEqual(claim(report, "sign"), ("strided", UNARY | {"errors"}))

    def test_an_op_without_a_dtype_of_the_run_earns_nothing(self) -> None:
        report = self.run_quirky(0, "neg bitwise_not", "--dtypes", "f32")
        self.assertEqual(claim(report, "neg"), ("strided", UNARY))
        self.assertFalse(report["verdicts"].get("bitwise_not"))
        self.opcert(0, "report", "verify", "out")

    def test_promotion_needs_every_mix_that_has_the_dtype(self) -> None:
        report = self.run_quirky(0, "copy")
        for dtype in report["verdicts"]["copy"]:
            # A packed dtype is copied only to itself.
            earned = {"errors"} if dtype.endswith("x2") else {"promotion", "errors"}
            self.assertEqual(
                {"promotion", "errors"} & claim(report, "copy", dtype)[1], earned, dtype
            )
        narrowed = self.run_quirky(0, "copy", "--dtypes", "f32")
        self.assertEqual(list(narrowed["verdicts"]["copy"]), ["f32"])
        self.assertEqual(
            claim(narrowed, "copy"), ("strided", claim(report, "copy")[1] - {"promotion"})
        )

    def test_accepted_failures_earn_nothing(self) -> None:
        quirks = "neg:refuses:inner-stride abs:accepts:always"
        (self.folder / "known.toml").write_text('format = 1\n[[known]]\nop = "neg"\nreason = "r"\n')
        (self.folder / "opcert.toml").write_text('[op-accuracy]\nabs = "fast"\n')
        options = ("--known", "known.toml", "--fail-on", "value")
        report = self.run_quirky(0, quirks, *options)
        self.assertEqual(claim(report, "neg")[0], "rows")
        self.assertEqual(claim(report, "abs"), ("strided", UNARY))
        accuracies = {op: one["f32"]["accuracy"] for op, one in report["verdicts"].items()}
        self.assertEqual(accuracies, {"neg": "strict", "abs": "fast"})
        self.opcert(0, "report", "verify", "out")


class Eligibility(ProgramTest):
    def test_other_runs_have_no_verdicts(self) -> None:
        for options, why in [
            (QUICK, "profile"),
            (("--seed", "2"), "seed"),
            (("--shard", "0/8"), "shard"),
        ]:
            with self.subTest(options=options):
                report = self.run_quirky(0, "neg", "--dtypes", "f32", *options)
                self.assertEqual(report["verdicts"], {})
                self.assertIn(why, report["why_no_verdicts"])
                self.assertIn("no verdicts: ", self.output)

    def test_cases_that_time_left_unrun_earn_nothing(self) -> None:
        (self.folder / "calls").touch()
        self.env["STALL_AFTER"] = "100"
        options = ("--seconds", "3", "--timeout", "60", "--jobs", "1")
        report = self.run_quirky(2, "neg:domain:f32", *options)
        self.assertEqual(claim(report, "neg"), ("none", set()))
        self.assertIn("not run", report["verdicts"]["neg"]["f32"]["why_not_higher"])
        self.assertIn("incomplete", self.opcert(1, "report", "verify", "out"))

    def test_the_report_names_what_was_tested(self) -> None:
        report = self.run_quirky(0, "neg:domain:f32", *QUICK)
        backend = report["backend"]
        self.assertEqual(backend["sha256"], hashlib.sha256(Path(QUIRKY).read_bytes()).hexdigest())
        self.assertIn("libc", backend["libraries"])
        self.assertIn("wrong_stream", report["checks_not_made"])
        self.assertEqual(f"opcert {report['version']}\n", self.opcert(0, "--version"))
        other = self.run_quirky(0, "neg:domain:f32", *QUICK, "--seed", "2")
        self.assertNotEqual(report["suite"]["plan_digest"], other["suite"]["plan_digest"])
