"""A backend's own accuracy admits what it declares, and no more."""

import textwrap

from program import ProgramTest

KERNELS = """
import numpy as np
FRAMEWORK = "numpy"
DOMAIN = {"dtypes": ["f32"], "invalid_calls": False, "max_elements": 5000, "ranks": [1, 2]}
np.seterr(all="ignore")

def _off(exact, ulps):
    y = exact.astype(np.float32)
    moved = (y.view(np.int32) - ulps).view(np.float32)
    return np.where(np.isfinite(y) & (np.abs(y) > 1e-30), moved, y)

def _flushed(x):
    return np.where(np.abs(x) < np.finfo(np.float32).tiny, np.copysign(np.float32(0), x), x)
"""


class OwnAccuracy(ProgramTest):
    def backend(self, source):
        (self.folder / "mine.py").write_text(KERNELS + textwrap.dedent(source))
        return "python:mine.py"

    def failing(self, source):
        self.run_quick(1, self.backend(source))
        return {op for op, _ in self.kinds()}

    def test_ulps_hold_for_their_op_and_no_further(self):
        source = """
            DOMAINS = {"log": {"ulps": 12}, "log2": {"ulps": 12}, "softmax": {"ulps": 4000}}
            def log(x): return _off(np.log(x.astype(float)), 11)
            def log2(x): return _off(np.log2(x.astype(float)), 14)
            def log10(x): return _off(np.log10(x.astype(float)), 11)
            def softmax(x, dim, dtype=None):
                e = np.exp(x.astype(float) - x.max(dim, keepdims=True, initial=-np.inf))
                return _off(e / e.sum(dim, keepdims=True), 3900)
            """
        self.assertEqual(self.failing(source), {"log2", "log10"})
        self.assertIn("within 12 ulp", self.report()["op_details"]["log"]["domain"])

    def test_flushing_is_no_licence_for_fast_math(self):
        source = """
            DOMAINS = dict.fromkeys(["log", "exp", "square", "tanh"], {"subnormals": False})
            def log(x): return np.log(_flushed(x).astype(float)).astype(np.float32)
            def log2(x): return np.log2(_flushed(x).astype(float)).astype(np.float32)
            def exp(x): return _flushed(np.exp(x.astype(float)).astype(np.float32))
            def square(x): return _flushed(_flushed(x) * _flushed(x))
            def tanh(x): return _off(np.tanh(x.astype(float)), 100)
            """
        self.assertEqual(self.failing(source), {"log2", "tanh"})

    def test_presets_give_each_op_its_limits(self):
        source = """
            DOMAIN["preset"] = "opencl_full"
            DOMAINS = {"atan": {"preset": "opencl_relaxed"}}
            def reciprocal(x): return _flushed(_off(1 / x.astype(float), 2))
            def atan(x): return _off(np.arctan(x.astype(float)), 4000)
            def asin(x): return _off(np.arcsin(x.astype(float)), 4000)
            """
        self.assertEqual(self.failing(source), {"asin"})

    def test_sweeps_judge_by_it(self):
        source = """
            del DOMAIN["max_elements"]
            DOMAIN.update(dtypes=["f16"], subnormals=False)
            def square(x):
                y = x * x
                return np.where(y < np.finfo(np.float16).tiny, np.float16(0), y)
            """
        self.opcert(0, "sweep", "--backend", self.backend(source), "--ops", "square")

    def test_nonsense_is_refused(self):
        for domain, words in [
            ("{'ulps': 10**9}", "ulps must be between"),
            ("{'preset': 'opencl'}", "opencl_full"),
            ("{'attributes': {'decimals': 0}}", "takes text"),
            ("{'attributes': 'decimal = 0'}", 'did you mean "decimals"'),
        ]:
            source = f"DOMAIN.update({domain})\ndef round(x, decimals=0): return x"
            self.assertIn(words, self.run_quick(2, self.backend(source)))
