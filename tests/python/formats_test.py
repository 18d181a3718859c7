"""The storage dtypes: every bit pattern against ml_dtypes, and their way to Python kernels."""

import importlib.util
import unittest

import numpy as np
import opcert
import torch
from opcert._backend import _is_a_limit
from program import ProgramTest

BYTES = {
    "e4m3fn": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e4m3fnuz": "float8_e4m3fnuz",
    "e5m2fnuz": "float8_e5m2fnuz",
    "e8m0": "float8_e8m0fnu",
}
PATTERNS = np.arange(256, dtype=np.uint8)


def listed(values):
    return [x if np.isfinite(x) else str(x) for x in values.astype(np.float64).tolist()]


def pairs(values):
    return values.astype(np.float64).reshape(-1, 2).tolist()


def claim(source, data, target, values):
    shape = [len(values)]
    return {
        "op": "copy",
        "call": "out",
        "inputs": [{"dtype": source, "shape": shape, "data": data}],
        "out": {"dtype": target, "shape": shape},
        "expect": {"dtype": target, "shape": shape, "data": values},
    }


def around_ties(values):
    """Each finite value, each point halfway to the next, and the f32 on either side of those."""
    finite = np.unique(values[np.isfinite(values)].astype(np.float64))
    points = np.concatenate([finite, (finite[1:] + finite[:-1]) / 2]).astype(np.float32)
    return np.concatenate([points, np.nextafter(points, -np.inf), np.nextafter(points, np.inf)])


def saturating_in_its_body_only(out, src):
    out.copy_(src)
    if out.dtype == torch.float8_e5m2 and src.dtype == torch.float32 and out.dim() > 0:
        body = out.shape[-1] // 8 * 8
        out[..., :body].copy_(src.expand(out.shape)[..., :body].clamp(-57344, 57344))


class Formats(ProgramTest):
    @unittest.skipUnless(importlib.util.find_spec("ml_dtypes"), "needs ml_dtypes")
    def test_every_pattern_and_tie_is_that_of_ml_dtypes(self):
        import ml_dtypes

        cases = []
        for name, theirs in BYTES.items():
            kind = getattr(ml_dtypes, theirs)
            values = PATTERNS.view(kind).astype(np.float32)
            cases.append(claim(theirs, {"kind": "bits"}, "f64", listed(values)))
            probes = np.append(around_ties(values), np.float32([3e38, -3e38, np.inf, 0]))
            cases.append(claim("f32", listed(probes), name, listed(probes.astype(kind))))
        nibbles = np.stack([PATTERNS & 15, PATTERNS >> 4], axis=1)
        for name, kind in (("e2m1x2", ml_dtypes.float4_e2m1fn), ("i4x2", ml_dtypes.int4)):
            cases.append(claim(name, {"kind": "bits"}, name, pairs(nibbles.view(kind))))
        probes = around_ties(nibbles.view(ml_dtypes.float4_e2m1fn).astype(np.float32)).repeat(2)
        rounded = probes.astype(ml_dtypes.float4_e2m1fn)
        cases.append(claim("e2m1x2", pairs(probes), "e2m1x2", pairs(rounded)))
        self.replay(0, "host", cases)
        self.assertEqual(self.report()["counts"]["passed"], len(cases))

    def test_a_kernel_gets_only_those_that_it_names(self):
        seen = set()

        def copy_(out, src):
            seen.update((out.dtype, src.dtype))
            out.copy_(src)

        small = {"ranks": [1], "max_elements": 8, "layouts": "contiguous", "aliasing": False}
        opcert.check(copy_, "copy_", device="cpu", domain=small)
        self.assertEqual(len(seen), 12)
        seen.clear()
        named = {torch.float32, torch.float8_e4m3fn, torch.uint64, torch.float4_e2m1fn_x2}
        opcert.check(copy_, "copy_", device="cpu", domain=small, dtypes=named)
        self.assertEqual(seen, named)

    def test_overflow_goes_one_way_throughout(self):
        with self.assertRaisesRegex(opcert.Finding, "not treated the same way throughout"):
            opcert.check(saturating_in_its_body_only, "copy_", device="cpu", dtypes=["f32", "e5m2"])

    def test_a_finding_in_a_packed_dtype_has_a_script(self):
        backend = self.write("""
            DOMAIN = {"dtypes": ["e2m1x2", "e4m3fn"], "mixed_dtypes": False, "invalid_calls": False}
            def copy_(out, src):
                out.view(torch.uint8).copy_(src.view(torch.uint8) & 0x7F)
            """)
        self.run_quick(1, backend)
        self.assertIn(("copy", "wrong_value"), self.kinds())
        self.assertEqual(set(self.script_results()), {"AssertionError"})

    def test_a_product_of_fp8_factors_has_wider_results_too(self):
        def unscaled_in_bf16(
            input, mat2, scale_a, scale_b, bias=None, scale_result=None, out_dtype=None
        ):
            if out_dtype != torch.bfloat16:
                raise NotImplementedError
            return (input.float() @ mat2.float()).bfloat16()

        with self.assertRaises(opcert.Finding):
            opcert.check(unscaled_in_bf16, "_scaled_mm", dtypes=["e4m3fn"])

    def test_a_product_that_a_gpu_lacks_is_told_from_one_that_fails(self):
        status = "CUDA error: CUBLAS_STATUS_INVALID_VALUE when calling "
        for text, lacks in [
            ("false INTERNAL ASSERT FAILED. Cannot convert ScalarType Float8_e5m2fnuz", True),
            (status + "`cublasLtMatmulAlgoGetHeuristic( ltHandle", True),
            (status + "cublasLtMatmul with transpose_mat1 1", False),
            ("CUDA error: misaligned address", False),
        ]:
            self.assertEqual(_is_a_limit("torch._scaled_mm", RuntimeError(text)), lacks, text)
            self.assertFalse(_is_a_limit("torch.addmm", RuntimeError(text)))
