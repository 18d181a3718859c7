"""Triton kernels and their autotuner, in Triton's interpreter."""

import importlib.util
import sys
import textwrap
import unittest
from pathlib import Path

from program import ProgramTest, case

KERNELS = """
    import triton
    import triton.language as tl

    @triton.jit
    def negate(x, out, count, stored, BLOCK: tl.constexpr):
        at = tl.arange(0, BLOCK)
        tl.store(out + at, tl.load(x + at, at < count) * -1, at < stored)

    @triton.jit
    def subtract(x, out, count, BLOCK: tl.constexpr):
        at = tl.arange(0, BLOCK)
        tl.store(out + at, tl.load(out + at, at < count) - tl.load(x + at, at < count), at < count)

    def tuned(kernel, blocks=(8, 16), **options):
        if triton.__version__.startswith(("3.2.", "3.3.")):
            options["warmup"] = 1  # or it asks the GPU for a timer
        configs = [triton.Config({"BLOCK": block}) for block in blocks]
        if triton.__version__.startswith("3.2."):  # its interpreter refuses its own options
            triton.runtime.interpreter.RESERVED_KWS += triton.Config({}).all_kwargs()
        tuner = triton.autotune(configs, key=["count"], **options)(kernel)
        # For the scripts, which have no GPU's timer either.
        tuner.do_bench = triton.runtime.autotuner.do_bench = run_once
        return tuner

    runs = []
    def run_once(launch, *_, **__):
        if not runs: runs.append(launch())
        return [1.0] * 3
    """


def calls(length, **fields):
    """Enough seeds for each of three configs, at a first launch and at a later one."""
    inputs = [{"dtype": "f32", "shape": [length], "data": [1, 2, 3][:length]}]
    return [{"op": "neg", "inputs": inputs, "seed": seed, **fields} for seed in range(6)]


@unittest.skipUnless(importlib.util.find_spec("triton"), "Triton is not installed")
class Triton(ProgramTest):
    def setUp(self):
        super().setUp()
        self.env["TRITON_INTERPRET"] = "1"
        (self.folder / "small.py").write_text(textwrap.dedent(KERNELS))

    def write(self, source):
        return super().write("from small import *\n" + textwrap.dedent(source))

    def assert_finds(self, kind, failed, backend, cases):
        self.replay(1, backend, cases)
        self.assertEqual(self.kinds(), {("neg", kind)})
        self.assertEqual(self.report()["counts"]["passed"], len(cases) - failed)

    def test_every_configuration_is_tried_and_replayed(self):
        backend = self.write("""
            DOMAIN = {"dtypes": ["f32"], "layouts": "contiguous", "max_elements": 64,
                      "invalid_calls": False, "empty": False, "aliasing": False}

            @triton.jit
            def move(x, out, count, BLOCK: tl.constexpr):
                at = tl.arange(0, BLOCK)
                tl.store(out + at, tl.load(x + at, at < count), at < count)
            kernel = tuned(move, (64, 4))

            def copy_out(x, *, out):
                kernel[(1,)](x.expand(out.shape).contiguous(), out, out.numel())
            """)
        self.run_quick(1, backend, "--shard", "0/4")
        self.assertEqual(self.origins(), {"copy": "native"})
        notes = " ".join(self.report()["op_details"]["copy"]["notes"])
        self.assertRegex(notes, "'BLOCK': 4.*'BLOCK': 64")
        self.assertEqual(set(self.script_results()), {"AssertionError"})

    def test_an_unmasked_store_is_a_stray_write(self):
        backend = self.write("""
            def neg(x):
                out = torch.zeros_like(x)
                negate[(1,)](x, out, len(x), 4, BLOCK=4)
                return out
            """)
        self.assert_finds("stray_write", 1, backend, [case("neg", [4]), case("neg", [3])])
        self.assertEqual(self.origins(), {"neg": "native"})

    def test_tuning_in_place_needs_restore_value(self):
        backend = self.write("""
            right, wrong = tuned(negate, restore_value=["out"]), tuned(negate)
            def neg_(x): (right if x.numel() == 3 else wrong)[(1,)](x, x, x.numel(), x.numel())
            """)
        cases = calls(3, call="inplace") + calls(2, call="inplace")
        self.assert_finds("wrong_value", 4, backend, cases)
        self.assertEqual(set(self.script_results()), {"AssertionError"})

    def test_reset_to_zero_holds_for_the_first_launch_alone(self):
        backend = self.write("""
            kernel = tuned(subtract, reset_to_zero=["out"])
            def neg(x):
                out = torch.full_like(x, x.numel() != 3)
                kernel[(1,)](x, out, len(x))
                return out
            """)
        self.assert_finds("wrong_value", 2, backend, calls(3) + calls(2))

    def test_a_config_that_does_not_compile_is_skipped(self):
        backend = self.write("""
            from triton.compiler.errors import CompileTimeAssertionFailure
            from triton.runtime import errors

            class Compiler(triton.runtime.KernelInterface):
                fn, arg_names = negate, negate.arg_names
                def run(self, x, *arguments, BLOCK, grid, **options):
                    if BLOCK == 16 or len(x) == 1: raise CompileTimeAssertionFailure(None, None)
                    if BLOCK == 32 and hasattr(errors, "PTXASError"): raise errors.PTXASError("")
                    if BLOCK == 32: raise errors.OutOfResources(2, 1, "shared memory")
                    negate[grid](x, *arguments, BLOCK=BLOCK)

            kernel = tuned(Compiler(), (8, 16, 32))
            def neg(x):
                out = torch.empty_like(x)
                kernel[(1,)](x, out, len(x), len(x))
                return out
            """)
        self.assert_finds("refused_valid", 6, backend, calls(3) + calls(1))

    def test_check_finds_the_same_in_kernels_that_were_imported_before_it(self):
        self.write("""
            import opcert
            def finding(function, op):
                domain = {"ranks": [1], "max_elements": 8, "layouts": "contiguous",
                          "invalid_calls": False, "empty": False, "non_finite": False}
                try:
                    return opcert.check(function, op, device="cpu", dtypes="f32", domain=domain).ran
                except opcert.Finding as error:
                    return error.kind

            def in_place(kernel): return lambda x: kernel[(1,)](x, x, len(x), len(x))
            def unmasked(x):
                out = x.clone()
                negate[(1,)](x, out, len(x), 8, BLOCK=8)
                return out

            print(finding(in_place(tuned(negate, restore_value=["out"])), "neg_"),
                  finding(in_place(tuned(negate)), "neg_"), finding(unmasked, "neg"))
            """)
        self.assertIn("native wrong_value stray_write", self.expect(0, sys.executable, "mine.py"))

    def test_the_guides_kernel_passes_and_its_fault_is_found(self):
        guide = (Path(__file__).parents[2] / "docs/guide/custom-ops.md").read_text()
        code = guide.partition("```python\n")[2].partition("```")[0]
        (self.folder / "guide.py").write_text(code)
        self.assertIn("gradients=('gate', 'up')", self.expect(0, sys.executable, "guide.py"))
        (self.folder / "guide.py").write_text(code.replace("d_out.contiguous()", "d_out"))
        self.assertIn("grad_output", self.expect(1, sys.executable, "guide.py"))
