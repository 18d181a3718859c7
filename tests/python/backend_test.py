"""The backends python:FILE and torch:DEVICE, through the opcert program."""

import json
import sys
import unittest

from program import ProgramTest

RIGHT = """
    def round(x, **kwargs): return torch.round(x, **kwargs)
    def round_out(x, *, out, **kwargs): return torch.round(x, out=out, **kwargs)
    def round_(x, **kwargs): return x.round_(**kwargs)
    def copy_out(x, *, out): out.copy_(x)
    def roll(x, shift, dim=None): return torch.roll(x, shift, () if dim is None else dim)
    def cat(tensors, dim=0): return torch.cat(tensors, dim)
    def stack(*args, **kwargs): return torch.stack(*args, **kwargs)
    hstack = torch.hstack
    fft_ifftshift = torch.fft.ifftshift
    """


class Files(ProgramTest):
    def test_right_kernels_pass_and_tools_are_no_kernels(self) -> None:
        tools = """
    import copy, warnings
    from math import *
    from scipy_like import fft_fftshift
    warnings.warn("noise")
    print("loading")
    from torch import floor
    def clamp(number, low, high): return max(low, min(number, high))
    def helper(x): return fft_fftshift(floor(x)), clamp(x.dim(), 0, 1)
    """
        (self.folder / "scipy_like.py").write_text("from os import getcwd as fft_fftshift")
        text = self.run_quick(0, self.write(RIGHT + tools), "--dtypes", "f32,i8,c64")
        self.assertNotIn("noise", text)
        ops = ["cat", "copy", "fft_ifftshift", "hstack", "roll", "round", "stack"]
        self.assertEqual(self.origins(), dict.fromkeys(ops, "fallback"))

    def test_each_script_fails_until_its_fault_is_mended(self) -> None:
        faults = """
    def round(x, decimals=0):
        return torch.round(x, decimals=decimals) + 0 if x.is_floating_point() else x
    def round_out(x, *, out, **kwargs):
        torch.round(x, out=out.as_strided(out.shape, torch.empty(out.shape).stride()), **kwargs)
    def roll(x, shift, dim=None):
        if x.dim() == 3: raise ValueError("rank 3")
        result = torch.roll(x, shift, () if dim is None else dim)
        result.flatten()[1500:] = 0
        return result
    def cat(tensors, dim=0): return torch.cat(tensors, dim).float()
    def stack(tensors, dim=0):
        result = torch.stack(tensors, dim % (tensors[0].dim() + 1))
        if tensors[0].is_contiguous() and tensors[0].dim() == 2: tensors[0].zero_()
        return result
    """
        name = 'a "b" é.py'
        self.run_quick(1, self.write(RIGHT + faults, name), "--dtypes", "f32,i32")
        self.assertLessEqual(
            {
                ("round", "wrong_zero_sign"),
                ("round", "result_aliases_input"),
                ("round", "stray_write"),
                ("round", "wrong_value"),
                ("roll", "refused_valid"),
                ("roll", "wrong_value"),
                ("cat", "wrong_dtype"),
                ("stack", "accepted_invalid"),
                ("stack", "input_modified"),
            },
            self.kinds(),
        )
        for finding, raised in zip(self.report()["findings"], self.script_results(), strict=True):
            if finding["kind"] != "refused_valid":
                self.assertEqual(raised, "AssertionError", finding)
            self.assertNotEqual(raised, "", finding)
        self.write(RIGHT, name)
        self.assertEqual(set(self.script_results()), {""})

    def test_a_run_of_one_dtype_has_every_kind_of_call_and_no_other_dtype(self) -> None:
        backend = self.write("""
            def stack(tensors, dim=0):
                result = torch.stack(tensors, dim % (tensors[0].dim() + 1))
                return result if all(x.dtype == torch.half for x in tensors) else None
            def flip(x, dims):
                result = torch.flip(x, dims)
                return result if x.dtype == torch.half and x.dim() < 7 else torch.ones_like(result)
            """)
        self.run_quick(1, backend, "--dtypes", "f16", "--write-known")
        self.assertEqual(self.kinds(), {("stack", "accepted_invalid"), ("flip", "wrong_value")})
        self.assertIn("the rank is above 6", self.report()["findings"][0]["diagnosis"])
        drafts = (self.folder / "known.toml").read_text()
        self.assertEqual(drafts.count('dtypes = ["f16"]'), drafts.count("[[known]]"))

    def test_a_script_keeps_the_sign_of_a_nan(self) -> None:
        fault = "def isnan(x): return torch.isnan(x) & ~torch.signbit(x)"
        self.run_quick(1, self.write(fault), "--dtypes", "f32,bf16")
        (finding,) = self.report()["findings"]
        self.assertIn("a NaN with the sign bit set", finding["diagnosis"])
        self.assertEqual(self.script_results(), ["AssertionError"])

    def test_a_message_cannot_set_a_scripts_encoding(self) -> None:
        backend = self.write("""
            def neg(x):
                raise ValueError("decoding: unicode_escape \\\\nraise SystemExit(3)")
            """)
        self.run_quick(1, backend, "--dtypes", "f32")
        self.assertEqual(set(self.script_results()), {"ValueError"})

    def test_a_wrong_byte_that_equals_the_poison_is_not_called_unwritten(self) -> None:
        fault = "def neg_out(x, *, out): return torch.sub(1, x, out=out)"
        domain = "DOMAIN = {'invalid_calls': False}\n"
        entry = '[[known]]\nop = "neg"\nkinds = ["wrong_value"]\nreason = "r"\n'
        (self.folder / "known.toml").write_text("format = 1\n" + entry)
        self.run_quick(0, self.write(domain + fault), "--dtypes", "u8", "--known", "known.toml")
        self.assertGreater(self.report()["counts"]["known"], self.report()["counts"]["passed"])

    def test_a_stale_cache_is_not_blamed_on_an_earlier_call_with_its_own_fault(self) -> None:
        backend = self.write("""
            DOMAIN = {"dtypes": ["f32"], "invalid_calls": False, "max_elements": 64}
            ranks = set()
            def abs(x): return x.abs() + 1
            def neg(x):
                ranks.add(x.dim())
                return x.clone() if x.shape == (2, 3) and 0 in ranks else -x
            """)
        (self.folder / "known.toml").write_text('format = 1\n[[known]]\nop = "abs"\nreason = "r"\n')
        self.run_quick(1, backend, "--known", "known.toml")
        for finding in self.report()["findings"]:
            self.assertNotIn('"abs"', (self.folder / "out" / finding["file"]).read_text())

    def test_a_result_in_a_buffer_that_the_next_call_reuses_is_found(self) -> None:
        backend = self.write("""
            DOMAIN = {"dtypes": ["f32"], "invalid_calls": False, "max_elements": 64}
            buffers, arena, pair = {}, [], [torch.zeros(64), torch.zeros(64)]
            def floor(x):
                pair.reverse()
                return pair[0][: x.numel()].view(x.shape).copy_(x.floor())
            def neg(x): return buffers.setdefault(x.shape, torch.zeros(x.shape)).copy_(x * -1)
            def abs(x):
                if not arena: arena.extend(torch.zeros(1000, 64))
                return arena.pop()[: x.numel()].view(x.shape).copy_(x.abs())
            """)
        self.assertIn("shares memory", self.run_quick(1, backend))
        self.assertEqual(self.kinds(), {("neg", "unstable"), ("floor", "unstable")})
        self.opcert(1, "replay", "out/findings", "--backend", backend)

    def test_an_element_that_admits_the_poison_leaves_the_others_unwritten(self) -> None:
        backend = self.write("def gelu_out(x, *, out, approximate='none'): pass")
        matrix = {"dtype": "bf16", "shape": [2, 2]}
        inputs = [{**matrix, "data": [-(2**26), 2, 3, 4]}]
        case = {"op": "gelu", "call": "out", "seed": 38407, "inputs": inputs, "out": matrix}
        (self.folder / "case.json").write_text(json.dumps({"format": 1, "cases": [case]}))
        self.opcert(1, "replay", "case.json", "--backend", backend, "--out", "out")
        self.assertEqual(self.report()["findings"][0]["case_kinds"], ["unwritten_output"])

    def test_survives_crashes_and_hangs(self) -> None:
        backend = self.write("""
            import os, time
            def round(x, **kwargs):
                print("about to round")
                if x.numel() == 2: os.abort()
                time.sleep(100 * (x.numel() == 0))
                return torch.round(x, **kwargs)
            """)
        cases = [{"op": "round", "inputs": [{"dtype": "f32", "shape": [n]}]} for n in (0, 1, 2)]
        (self.folder / "cases.json").write_text(json.dumps({"format": 1, "cases": cases}))
        options = ("--backend", backend, "--timeout", "0.5", "--jobs", "1")
        self.assertIn("about to round", self.opcert(1, "replay", "cases.json", *options))
        self.assertEqual(self.kinds(), {("round", "crash"), ("round", "hang")})
        self.assertEqual(self.report()["counts"]["passed"], 1)

    def test_a_module_declares_its_domain(self) -> None:
        self.write("""
            DOMAIN = {"dtypes": [torch.float32], "layouts": "contiguous", "invalid_calls": False}
            DOMAINS = {"round": {"ranks": [2]}}
            def round(x, **kwargs):
                assert x.dim() == 2 and x.is_contiguous() and x.dtype == torch.float32
                return torch.round(x, **kwargs)
            """)
        self.assertIn("contiguous", self.run_quick(0, "python:mine"))

    def test_calls_with_a_keyword_that_the_function_lacks_are_unsupported(self) -> None:
        backend = self.write("""
            def round(x): return x.round()
            def tril(x): return x.tril() + 1
            def helper(x): return tril(x)
            """)
        self.run_quick(1, backend, "--dtypes", "f32")
        self.assertEqual({op for op, _ in self.kinds()}, {"tril"})
        self.assertGreater(self.report()["counts"]["unsupported"], 0)

    def test_overloads_are_reached_through_the_dispatcher(self) -> None:
        backend = self.write("""
            DISPATCH = ["round", "roll"]
            library = torch.library.Library("aten", "IMPL")
            def setup():
                library.impl("round", lambda x: torch.floor(x + 0.5), "CPU")
            """)
        self.run_quick(1, backend, "--dtypes", "f32")
        self.assertIn(("round", "wrong_value"), self.kinds())
        self.assertEqual(self.origins()["roll"], "fallback")
        self.assertIn("ran:native", self.report()["op_details"]["round"]["notes"])

    def test_a_library_can_register_one_op_at_a_time(self) -> None:
        backend = self.write("""
            import contextlib
            DISPATCH = ["neg", "abs"]
            KERNELS = {"neg": lambda x: x * 1, "abs": lambda x: torch.maximum(x, x.neg())}

            @contextlib.contextmanager
            def kernels_for(op):
                with torch.library._scoped_library("aten", "IMPL") as library:
                    library.impl(op, KERNELS[op], "CPU")
                    yield
            """)
        inputs = [{"dtype": "f32", "shape": [2], "data": [-1, 2]}]
        after_neg = [{"op": "neg", "inputs": [{"dtype": "i32", "shape": [1], "data": [0]}]}]
        cases = [
            {"op": "neg", "inputs": inputs},
            {"op": "abs", "inputs": inputs, "before": after_neg},
        ]
        self.replay(1, backend, cases)
        self.assertEqual(self.kinds(), {("neg", "wrong_value")})
        self.assertEqual(self.origins(), {"neg": "native", "abs": "native"})
        self.assertEqual(self.script_results(), ["AssertionError"])


class BadInput(ProgramTest):
    def test_interpreters(self) -> None:
        self.env["OPCERT_PYTHON"] = "/no/such/python"
        self.assertIn("/no/such/python", self.run_quick(2, "torch:cpu"))
        bare = self.folder / "bare"
        bare.write_text(f'#!/bin/sh\nexec "{sys.executable}" -I -S "$@"\n')
        bare.chmod(0o755)
        self.env["OPCERT_PYTHON"] = str(bare)
        self.assertIn("has no PyTorch", self.run_quick(2, "torch:cpu"))

    def test_files(self) -> None:
        for source, words in [
            ("def round(x:\n", 'mine.py", line 3'),
            ("import no_such_module\n", "ModuleNotFoundError: No module named 'no_such_module'"),
            ("def my_rond(x): ...\ndef rond(x): ...\n", 'did you mean "round"'),
            ("def round(x, block, warps): ...\n", "missing a required argument: 'block'"),
            ("DISPATCH = True\nsetup = 3\n", "setup() of mine.py failed"),
        ]:
            with self.subTest(source=source):
                self.assertIn(words, self.run_quick(2, self.write(source)))
                self.assertFalse((self.folder / "out/findings").exists())
        self.assertIn("absent.py: no such file", self.run_quick(2, "python:absent.py"))
        self.assertIn("--import", self.run_quick(2, "torch:mock"))


@unittest.skipUnless(
    hasattr(__import__("torch")._C, "_acc"), "this PyTorch has no devices written in Python"
)
class Devices(ProgramTest):
    OPTIONS = ("--import", "mock_device", "--dtypes", "f32")

    def test_tells_kernels_from_fallbacks(self) -> None:
        self.run_quick(0, "torch:mock", *self.OPTIONS, "--ops", "round,roll")
        self.assertEqual(self.origins(), {"round": "native", "roll": "fallback"})

    def test_finds_a_fault(self) -> None:
        self.env["MOCK_FAULT"] = "ties"
        text = self.run_quick(1, "torch:mock", *self.OPTIONS, "--ops", "round")
        self.assertIn("--import mock_device", text)
        self.assertIn(("round", "wrong_value"), self.kinds())

    def test_checks_transfers_first(self) -> None:
        self.env["MOCK_FAULT"] = "transfer"
        self.assertIn("written and read back", self.run_quick(2, "torch:mock", *self.OPTIONS))
