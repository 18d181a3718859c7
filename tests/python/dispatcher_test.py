"""What opcert sees at PyTorch's dispatcher: allocations, and calls of PyTorch's own op."""

import ctypes
import os
import subprocess
import unittest

import opcert
import torch
from program import ProgramTest, case
from torch import empty_like

SMALL = {"ranks": [1], "max_elements": 8, "layouts": "contiguous", "invalid_calls": False}


def check(function, op="neg", dtype="f32"):
    return opcert.check(function, op, device="cpu", dtypes=[dtype], domain=SMALL)


def past_the_end(tensor):
    """The next element. This raises, and harms nothing, if the tensor has no guard band."""
    return tensor.as_strided([1], [1], tensor.numel())


def overrunning(allocate):
    def neg(x):
        out = allocate(x).copy_(x * -1)
        if x.numel():
            past_the_end(out).zero_()
        return out

    return neg


def after_many_others(x):
    others = [torch.empty(3) for _ in range(20)]
    return x.new_empty(x.shape) if others else None


def before_much_scratch(x):
    out = x.new_empty(x.shape).view(x.shape)
    if x.numel() == 5:
        torch.empty(1 << 26, dtype=torch.uint8)
    return out


def grown(x):
    return torch.empty(min(x.numel(), 1)).resize_(x.shape)


ALLOCATIONS = {
    "zeros_like": torch.zeros_like,
    "clone": torch.clone,
    "imported empty_like": empty_like,
    "ATen's empty": lambda x: torch.ops.aten.empty(x.shape),
    "arithmetic": lambda x: x * 0,
    "a composite op": lambda x: x.double().to(torch.float32),
    "torch.tensor": lambda x: torch.tensor(x.tolist()),
    "out": lambda x: torch.abs(x, out=torch.empty(0)),
    "resize_": grown,
    "reshaped in place": lambda x: torch.empty(1, *x.shape).squeeze_(0),
    "after many others": after_many_others,
    "before much scratch": before_much_scratch,
}


class Allocations(unittest.TestCase):
    def assert_finds(self, kind, function, **options):
        with self.assertRaises(opcert.Finding) as caught:
            check(function, **options)
        self.assertEqual(caught.exception.kind, kind, caught.exception)

    def test_an_overrun_is_found_however_the_tensor_was_made(self):
        for name, allocate in ALLOCATIONS.items():
            with self.subTest(name):
                self.assert_finds("stray_write", overrunning(allocate))
                check(lambda x, allocate=allocate: allocate(x).copy_(x * -1))

    def test_an_overrun_of_scratch_that_is_long_gone_is_found(self):
        def neg(x):
            past_the_end(torch.zeros(2, dtype=torch.float8_e5m2)).view(torch.uint8).zero_()
            return before_much_scratch(x).copy_(x * -1)

        self.assert_finds("stray_write", neg)

    def test_an_overrun_that_keeps_or_copies_a_nan_is_found(self):
        def accumulating(x):
            past_the_end(torch.empty(2, dtype=x.dtype)).add_(1)
            return x * -1

        def copying(x):
            source, target = torch.empty(2, dtype=x.dtype), torch.empty(2, dtype=x.dtype)
            past_the_end(target).copy_(past_the_end(source))
            return x * -1

        for function in (accumulating, copying):
            for dtype in ("f32", "f64", "i8"):
                with self.subTest(function=function.__name__, dtype=dtype):
                    self.assert_finds("stray_write", function, dtype=dtype)

    def test_unset_memory_is_poisoned(self):
        for allocate in (empty_like, grown):
            with self.subTest(allocate.__name__):
                self.assert_finds("unwritten_output", allocate)

    def test_a_kernel_that_was_registered_earlier_is_reached_and_guarded(self):
        def sub(x, other, alpha=1):
            return overrunning(torch.zeros_like)(x)

        with torch.library._scoped_library("aten", "IMPL") as library:
            library.impl("sub.Tensor", sub, "CPU")
            self.assert_finds("stray_write", lambda x: (x - x).clone())
            self.assert_finds("stray_write", lambda x: (x - 1).clone())

    def test_a_buffer_that_a_registered_kernel_keeps_is_not_moved(self):
        kept = torch.zeros(8)
        with torch.library._scoped_library("aten", "IMPL") as library:
            library.impl("neg", lambda x: kept[: len(x)].copy_(x * -1), "CPU")
            self.assert_finds("unstable", torch.neg)

    def test_pytorch_computes_what_it_does_unobserved(self):
        z = torch.randn(3, 4, dtype=torch.complex64)
        image = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)

        @torch.library.custom_op("dispatcher_test::conjugated", mutates_args=())
        def conjugated(z: torch.Tensor) -> torch.Tensor:
            return z.conj() * z.t().conj().t()

        def compute():
            with torch.autocast("cpu"):
                product = image[0] @ image[1].mT
            with torch.enable_grad():
                leaf = image.clone().requires_grad_()
                (gradient,) = torch.autograd.grad(leaf.softmax(1).square().sum(), leaf)
            with torch.inference_mode():
                halved = torch.true_divide(image.half(), 2)
            return [
                *(product, gradient, halved, conjugated(z), torch.linalg.pinv(z)),
                *(torch.zeros_like(image), image.clone(), image + 1, image.to_sparse().to_dense()),
                torch.vmap(lambda row: torch.empty_like(row).copy_(row) * 2)(image),
            ]

        def neg(x):
            for got, wanted in zip(compute(), expected[torch.get_num_threads()], strict=True):
                torch.testing.assert_close(got, wanted, rtol=0, atol=0, check_stride=True)
            return x * -1

        # The last bits depend on the number of threads, which each case sets.
        expected, threads = {}, torch.get_num_threads()
        for count in (1, 2, 3, 4, 7, 16, 67):
            torch.set_num_threads(count)
            expected[count] = compute()
        torch.set_num_threads(threads)
        check(neg)


class Origins(ProgramTest):
    def test_pytorchs_op_is_a_fallback_under_any_name(self):
        for op, function in [
            ("cat", torch.concat),
            ("neg", torch.negative),
            ("neg", lambda x: torch._foreach_neg([x])[0]),
            ("mul", lambda input, other: torch.multiply(input, other)),
            ("softmax", lambda x, dim: torch.special.softmax(x, dim)),
            ("softmax", lambda x, dim: torch._softmax(x, dim, False)),
        ]:
            with self.subTest(op=op, function=function):
                self.assertEqual(check(function, op).ran, "fallback")

    def test_what_pytorchs_kernels_do_inside_is_no_fallback(self):
        def copy_out(x, *, out):
            dense = x.expand(out.shape).to(out.dtype).clone(memory_format=torch.contiguous_format)
            ctypes.memmove(out.data_ptr(), dense.data_ptr(), out.nbytes)

        self.assertEqual(check(copy_out, "copy_out").ran, "unknown")

    def test_a_fallback_in_a_single_call_is_seen(self):
        backend = self.write("def neg(x): return x.negative() if len(x) == 35 else x * -1")
        self.replay(0, backend, [case("neg", [35], before=[case("neg", [1])] * 34)])
        self.assertEqual(self.origins(), {"neg": "fallback"})

    def test_a_registered_kernel_that_is_missing_or_calls_pytorchs_is_a_fallback(self):
        backend = self.write("""
            DISPATCH = ["neg", "abs", "mm"]
            library = torch.library.Library("aten", "IMPL")
            library.impl("neg", lambda x: torch.neg(x, out=torch.empty_like(x)), "CPU")
            library.impl("abs", lambda x: torch.copysign(x, x.new_ones(())), "CPU")
            """)
        self.replay(0, backend, [case("neg", [2]), case("abs", [2]), case("mm", [1, 1], [1, 1])])
        self.assertEqual(self.origins(), {"neg": "fallback", "abs": "native", "mm": "fallback"})


EXTENSION = """
    #include <ATen/core/Tensor.h>
    #include <ATen/ops/empty_like.h>
    #include <ATen/ops/floor.h>
    #include <torch/library.h>
    #include <cmath>

    // Writes whole blocks of four elements.
    at::Tensor abs_in_blocks(const at::Tensor& x) {
      at::Tensor out = at::empty_like(x);
      for (std::int64_t i = 0; i < (x.numel() + 3) / 4 * 4; ++i) {
        out.data_ptr<float>()[i] = i < x.numel() ? std::abs(x.data_ptr<float>()[i]) : 0;
      }
      return out;
    }

    at::Tensor pytorchs_floor(const at::Tensor& x) { return at::floor(x); }

    TORCH_LIBRARY(extension, library) {
      library.def("abs_in_blocks", abs_in_blocks);
      library.def("floor", pytorchs_floor);
    }
    """


class Extension(ProgramTest):
    def test_what_cpp_allocates_and_calls_is_seen(self):
        home = torch.__path__[0]
        command = [
            *(os.environ.get("CXX", "c++"), "-std=c++20", "-shared", "-fPIC", "-w"),
            f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
            *(f"-I{home}/include", "-xc++", "-", "-o", self.folder / "extension.so"),
            *(f"-L{home}/lib", "-lc10", "-ltorch_cpu"),
        ]
        subprocess.run(command, input=EXTENSION, text=True, check=True)
        backend = self.write("""
            torch.ops.load_library("extension.so")
            abs, floor = torch.ops.extension.abs_in_blocks, torch.ops.extension.floor
            """)
        self.replay(1, backend, [case("abs", [4]), case("abs", [3]), case("floor", [4])])
        self.assertEqual(self.origins(), {"abs": "native", "floor": "fallback"})
        self.assertEqual(self.kinds(), {("abs", "stray_write")})
        self.assertEqual(self.report()["counts"]["passed"], 2)
