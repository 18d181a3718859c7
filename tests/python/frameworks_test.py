"""Kernels on NumPy's, JAX's and CuPy's arrays."""

import importlib.util
import json
import sys
import textwrap
import unittest

import numpy as np
import opcert
from program import ProgramTest, case

NUMPY = """
import ctypes, sys
import numpy as np
FRAMEWORK = "numpy"
DOMAIN = {"dtypes": [np.float32, "i16"], "invalid_calls": False, "max_elements": 5000}
assert "torch" not in sys.modules
"""


class FrameworkTest(ProgramTest):
    def write(self, source, name="mine.py"):
        (self.folder / name).write_text(textwrap.dedent(source))
        return f"python:{name}"

    def finding(self, function, *arguments, **options):
        with self.assertRaises(opcert.Finding) as caught:
            opcert.check(function, *arguments, **options)
        return caught.exception


class NumPy(FrameworkTest):
    def test_right_kernels_pass_without_pytorch(self):
        backend = self.write(
            NUMPY
            + textwrap.dedent("""
            def neg(x): return np.negative(x)
            def neg_out(x, *, out): out[...] = -x.copy()
            def neg_(x): x[...] = -x.copy()
            def cumsum(x, dim, dtype=None):
                dtype = dtype or (np.int64 if x.dtype.kind == "i" else x.dtype)
                return np.cumsum(x.astype(dtype), dim, dtype).reshape(x.shape)
            """)
        )
        self.run_quick(0, backend)
        self.assertIn("with NumPy", self.report()["backend"]["version"])

    def test_wrong_kernels_are_found_and_shrunk(self):
        backend = self.write(
            NUMPY
            + textwrap.dedent("""
            def neg(x):
                return -(x[::-1] if x.ndim and x.strides[0] < 0 else x)
            def abs(x):
                y = np.empty(x.size, x.dtype)
                y[:64] = np.abs(x).ravel()[:64]
                return y.reshape(x.shape)
            def square(x):
                y = np.array(x * x, order="C")
                ctypes.memset(y.ctypes.data + y.nbytes, 0, 4 * (x.size > 0))
                return y
            kept = np.zeros(40000, np.uint8)
            def ceil(x):
                y = kept[: x.nbytes].view(x.dtype).reshape(x.shape)
                y[...] = np.ceil(x)
                return y
            """)
        )
        self.run_quick(1, backend, "--dtypes", "f32")
        self.assertLessEqual(
            {
                ("neg", "wrong_value"),
                ("abs", "unwritten_output"),
                ("square", "stray_write"),
                ("ceil", "unstable"),
            },
            self.kinds(),
        )
        findings = {one["op"]: one for one in self.report()["findings"]}
        self.assertIn("negative stride", findings["neg"]["diagnosis"])
        self.assertIn("64", findings["abs"]["diagnosis"])
        self.assertFalse(findings["neg"].get("script"))

    def test_bad_files_name_the_cause(self):
        for source, cause in [
            ("FRAMEWORK = 'nunpy'\ndef neg(x): ...", 'did you mean "numpy"'),
            ("FRAMEWORK = 'numpy'\nDISPATCH = True", "DISPATCH is for PyTorch"),
            ("FRAMEWORK = 'numpy'\nDOMAIN = {'dtypes': ['f33']}\ndef neg(x): ...", "f33"),
        ]:
            self.assertIn(cause, self.run_quick(2, self.write(source)))
        self.replay(
            1, self.write("FRAMEWORK = 'numpy'\ndef neg(x): return [1]"), [case("neg", [1])]
        )
        self.assertEqual(self.kinds(), {("neg", "wrong_shape")})

    def test_a_check_of_an_op_needs_no_pytorch(self):
        program = (
            "import sys, numpy, opcert\n"
            "print(opcert.check(lambda x: -x, 'neg', framework='numpy', dtypes=['f32']).cases)\n"
            "assert 'torch' not in sys.modules"
        )
        self.assertGreater(int(self.expect(0, sys.executable, "-c", program)), 300)

    def test_a_check_against_a_reference(self):
        def scaled(x, weight):
            return x * weight

        def dense(x, weight):
            return (
                np.lib.stride_tricks.as_strided(x, x.shape, np.empty_like(x, order="C").strides)
                * weight
            )

        inputs = [np.ones((3, 5), np.float32), np.ones(5, np.float32)]
        options = {"reference": lambda x, weight: x * weight, "inputs": inputs}
        self.assertGreater(opcert.check(scaled, **options).cases, 100)
        self.assertIn(
            "x", self.finding(dense, domain={"layouts": "unit_inner"}, **options).diagnosis
        )


@unittest.skipUnless(importlib.util.find_spec("jax"), "needs JAX")
class Jax(FrameworkTest):
    def test_a_pallas_kernel_passes_unless_it_drops_its_last_block(self):
        source = """
            import jax, jax.numpy as jnp
            from jax.experimental import pallas as pl
            FRAMEWORK = "jax"
            def kernel(x, y):
                y[...] = -x[...]
            def neg(x):
                block = pl.BlockSpec((8,), lambda i: (i,))
                result = jax.ShapeDtypeStruct(x.shape, x.dtype)
                grid = ({},)
                return pl.pallas_call(kernel, result, grid=grid, in_specs=[block],
                                      out_specs=block, interpret=True)(x)
            def argmax(x, dim=None, keepdim=False):
                return jnp.argmax(x, dim, keepdims=keepdim)
            """
        cases = [case("neg", [16]), case("neg", [11]), case("argmax", [3, 4], attrs={"dim": 1})]
        self.replay(0, self.write(source.format("pl.cdiv(x.size, 8)")), cases)
        self.replay(1, self.write(source.format("max(x.size // 8, 1)")), cases)
        (finding,) = self.report()["findings"]
        self.assertEqual(json.loads(finding["case"])["cases"][0]["inputs"][0]["shape"], [9])

    def test_a_form_that_writes_is_a_setup_error(self):
        backend = self.write("FRAMEWORK = 'jax'\ndef neg_(x): ...")
        self.assertIn("neg_ cannot write", self.run_quick(2, backend))

    def test_a_custom_gradient_is_checked(self):
        import jax

        def square_with(factor):
            square = jax.custom_vjp(lambda x: x * x)
            square.defvjp(lambda x: (x * x, x), lambda x, incoming: (factor * x * incoming,))
            return lambda x: square(x)

        options = {"reference": lambda x: x * x, "inputs": [jax.numpy.arange(6.0)], "grad": True}
        options |= {"vary_shapes": False, "dtypes": ["f32"]}
        self.assertEqual(opcert.check(square_with(2), **options).gradients, ("x",))
        self.assertEqual(self.finding(square_with(1), **options).kind, "wrong_value")


class CuPy(FrameworkTest):
    def test_on_a_mock(self):
        backend = self.write("""
            import ctypes, mock_cupy as cupy, numpy as np
            FRAMEWORK = "cupy"
            DOMAIN = {"dtypes": ["f32"], "invalid_calls": False, "max_elements": 5000}
            def neg(x):
                assert cupy.streams
                flushed = np.where(np.abs(x) < np.finfo("f4").tiny, np.copysign(0, x), x)
                return np.negative(flushed, out=cupy.empty(x.shape, x.dtype))
            def abs(x):
                return cupy.empty(x.shape, x.dtype)
            def square(x):
                y = np.square(x, out=cupy.empty(x.shape, x.dtype))
                ctypes.memset(y.data.ptr + y.nbytes, 0, 4 * (x.size > 0))
                return y
            """)
        self.run_quick(1, backend)
        self.assertEqual(self.kinds(), {("abs", "unwritten_output"), ("square", "stray_write")})
