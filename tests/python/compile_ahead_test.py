"""Compiling Triton kernels ahead of the workers, for a GPU that is a mock."""

import collections
import importlib.util
import itertools
import os
import textwrap
import types
import unittest

from opcert._compile_order import CompileOrder
from opcert._variants import Variant
from program import ProgramTest

KERNELS = """
    import os, time
    import torch, triton
    import triton.language as tl
    import mock_triton

    DEVICE = "cpu"
    DOMAIN = {"dtypes": ["f32"], "ranks": [1], "layouts": "contiguous", "max_elements": 64,
              "invalid_calls": False, "empty": False, "non_finite": False}

    @triton.jit(do_not_specialize=["x", "out"])
    def negate(x, out, KIND: tl.constexpr, CONFIG: tl.constexpr):
        tl.static_assert(CONFIG != 0)
        tl.store(out, -tl.load(x) * KIND)

    @triton.jit(do_not_specialize=["out"])
    def keep(out, KIND: tl.constexpr):
        tl.store(out, tl.load(out) * KIND)

    launches = []
    mock_triton.emulations.update(negate=lambda x, out: out.copy_(x * -1), keep=launches.append)
    tuned = triton.autotune([triton.Config({"CONFIG": n}) for n in (0, 1)], key=[])(negate)

    def launch(x):
        kind = len(x) % 3
        out = torch.empty_like(x)
        launches.clear()
        tuned[(1,)](x, out, kind)
        keep[(1,)](out, kind)
        return out

    def await_event(words):
        # A worker that has compiled waits here, so that the scout gets its turn.
        while launches and words not in open("events.log").read(): time.sleep(0.01)
    """


@unittest.skipUnless(importlib.util.find_spec("triton"), "Triton is not installed")
@unittest.skipIf(os.nice(0) > 18, "the processes that compile ahead cannot be told apart")
class CompileAhead(ProgramTest):
    def setUp(self):
        super().setUp()
        self.env.update(TRITON_CACHE_DIR=str(self.folder / "cache"), OPCERT_COMPILERS="2")
        self.env.pop("TRITON_INTERPRET", None)
        (self.folder / "small.py").write_text(textwrap.dedent(KERNELS))
        self.log = self.folder / "events.log"

    def run_neg(self, status, source, *options):
        """Gives the counts and the findings."""
        self.log.write_text("")
        (self.folder / "mine.py").write_text("from small import *\n" + textwrap.dedent(source))
        quick = ("--backend", "python:mine.py", "--profile", "quick", "--timeout", "100")
        self.opcert(status, "run", *quick, *options)
        keys = ("kind", "diagnosis", "count", "first_case")
        findings = [[one[key] for key in keys] for one in self.report()["findings"]]
        return self.report()["counts"], findings

    def compiled(self):
        """How often each variant was, by whom and by kernel."""
        return collections.Counter(
            tuple(line.split()) for line in self.log.read_text().splitlines()
        )

    def test_each_variant_is_compiled_once_and_the_findings_are_the_same(self):
        source = """
            def neg(x):
                out = launch(x)
                if os.environ["OPCERT_COMPILERS"] != "0": await_event("ahead keep")
                if len(x) >= 48: out[-1] += 1
                return out
            """
        ahead = self.run_neg(1, source, "--jobs", "2", "--seconds", "500")
        variants = collections.Counter(one[1:] for one in self.compiled().elements())
        self.assertEqual([n for (name, _), n in variants.items() if name == "keep"], [1, 1, 1])
        # It has got past the config that does not compile, and past the first kernel.
        self.assertIn(("ahead", "keep"), {one[:2] for one in self.compiled()})
        self.assertEqual(ahead[0]["not_run"], 0)

        self.env["OPCERT_COMPILERS"] = "0"
        self.assertEqual(self.run_neg(1, source, "--jobs", "1"), ahead)
        self.assertEqual({one[:2] for one in self.compiled()}, {("worker", "negate")})

    def test_a_crash_in_the_scout_is_no_finding(self):
        counts, _ = self.run_neg(
            0,
            """
            def neg(x):
                out = launch(x)
                if not launches:
                    mock_triton.note("scout dies")
                    os.abort()
                await_event("scout dies")
                return out
            """,
            *("--jobs", "1"),
        )
        self.assertEqual(self.compiled()["scout", "dies"], 1)
        self.assertEqual(counts["not_run"], 0)


class Order(unittest.TestCase):
    def setUp(self):
        self.order, self.keys = CompileOrder(), itertools.count()

    def add(self, op, dtype, cases, rank=None):
        source = types.SimpleNamespace(name=f"kernel{op}", signature={"x": "*" + dtype})
        wanted = self.order.add(Variant(source, next(self.keys), print), op)
        wanted.cases, wanted.rank = cases, rank
        return wanted

    def test_ranks_come_first_and_then_most_cases_for_each_second(self):
        slow, quick = self.add(0, "fp32", 10), self.add(0, "bf16", 2)
        second, first = self.add(0, "bf16", 1, rank=7), self.add(0, "fp32", 1, rank=0)
        for wanted, seconds in ((first, 20), (second, 1)):
            self.assertIs(self.order.take(), wanted)
            self.order.took(wanted, seconds)
        self.assertIs(self.order.take(), quick)
        self.assertIs(self.order.take(), slow)
        self.assertEqual(len(self.order), 0)

    def test_a_slow_op_gets_no_more_time_than_another(self):
        for _ in range(30):
            self.add(0, "fp32", 1), self.add(1, "fp32", 1)
        taken = collections.Counter()
        for _ in range(22):
            wanted = self.order.take()
            self.order.took(wanted, 10 if wanted.op == 0 else 1)
            taken[wanted.op] += 1
        self.assertEqual(taken, {0: 2, 1: 20})
