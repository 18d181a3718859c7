"""opcert.check on wrong kernels, on right but unusual ones, and on ops outside the catalogue."""

import unittest
from collections.abc import Callable
from typing import Any

import numpy as np
import opcert
import torch
from torch import Tensor


def round_half_away(x: Tensor, decimals: int = 0) -> Tensor:
    if decimals or not x.is_floating_point():
        return torch.round(x, decimals=decimals) if decimals else torch.round(x)
    return torch.where(x.frac().abs() == 0.5, x + x.sign() * 0.5, x.round())


def round_through_f32(x: Tensor, **kwargs: Any) -> Tensor:
    return torch.round(x.float() if x.dtype == torch.float64 else x, **kwargs).to(x.dtype)


def round_losing_zero_sign(x: Tensor, **kwargs: Any) -> Tensor:
    return torch.round(x, **kwargs) + 0


def round_returning_integers(x: Tensor, **kwargs: Any) -> Tensor:
    return x if x.dtype == torch.int32 else torch.round(x, **kwargs)


def round_in_its_input(x: Tensor, **kwargs: Any) -> Tensor:
    return x.round_(**kwargs).clone() if x.is_contiguous() else torch.round(x, **kwargs)


def round_ignoring_offset(x: Tensor, **kwargs: Any) -> Tensor:
    return torch.round(x.as_strided(x.shape, x.stride(), 0), **kwargs)


def round_without_tail(x: Tensor, **kwargs: Any) -> Tensor:
    out = torch.empty(x.shape, dtype=x.dtype)
    whole = x.numel() if x.numel() < 1024 else x.numel() // 4 * 4
    out.view(-1)[:whole] = torch.round(x, **kwargs).flatten()[:whole]
    return out


def round_without_mask(x: Tensor, **kwargs: Any) -> Tensor:
    out = x.new_empty(x.shape)
    out.as_strided([-(-x.numel() // 8) * 8], [1]).zero_()
    return out.copy_(torch.round(x, **kwargs))


def round_out_rebinding(x: Tensor, *, out: Tensor, **kwargs: Any) -> None:
    out.data = torch.round(x, out=out.clone(), **kwargs)


def round_out_through_a_copy(x: Tensor, *, out: Tensor, **kwargs: Any) -> None:
    torch.round(x, out=out.contiguous(), **kwargs)


def roll_unsqueezing_its_input(x: Tensor, **kwargs: Any) -> Tensor:
    result = torch.roll(x, **kwargs)
    x.unsqueeze_(0)
    return result


def shift_the_other_way(x: Tensor, dim: Any = None) -> Tensor:
    return torch.fft.fftshift(x, dim)


def cat_without_promotion(tensors: list[Tensor], dim: int = 0) -> Tensor:
    return torch.cat(tensors, dim).to(tensors[0].dtype)


def hstack_without_scalars(tensors: list[Tensor]) -> Tensor:
    return torch.cat(tensors, 0 if tensors[0].dim() == 1 else 1)


def stack_wrapping_any_dim(tensors: list[Tensor], dim: int = 0) -> Tensor:
    return torch.stack(tensors, dim % (tensors[0].dim() + 1))


# The function, its op, the kind of finding, and words of the finding's text.
WRONG: list[tuple[Callable[..., Any], str, str, str]] = [
    (round_half_away, "round", "wrong_value", "tie"),
    (round_through_f32, "round", "wrong_value", "f64"),
    (round_losing_zero_sign, "round", "wrong_zero_sign", "allowed -0"),
    (round_returning_integers, "round", "result_aliases_input", "i32"),
    (round_in_its_input, "round", "input_modified", "input"),
    (round_ignoring_offset, "round", "wrong_value", "offset"),
    (round_without_tail, "round", "unwritten_output", "1025"),
    (round_without_mask, "round", "stray_write", "from new_empty"),
    (round_out_rebinding, "round_out", "unwritten_output", "other memory"),
    (round_out_through_a_copy, "round_out", "unwritten_output", "out is not contiguous"),
    (roll_unsqueezing_its_input, "roll", "input_modified", "changed the shape"),
    (shift_the_other_way, "fft_ifftshift", "wrong_value", "[3]"),
    (cat_without_promotion, "cat", "wrong_dtype", "dtype"),
    (hstack_without_scalars, "hstack", "refused_valid", "check_test.py"),
    (stack_wrapping_any_dim, "stack", "accepted_invalid", "dim="),
    (lambda x, **kwargs: None, "roll", "wrong_shape", "is None"),
    (lambda x, **kwargs: (torch.roll(x, **kwargs),), "roll", "wrong_shape", "a tuple of 1"),
    (lambda x, **kwargs: torch.roll(x, **kwargs).to("meta"), "roll", "wrong_shape", "on meta"),
    (lambda x, **kwargs: x.new_ones(2).to_sparse(), "roll", "wrong_shape", "sparse"),
    (lambda x, **kwargs: exit(3), "roll", "refused_valid", "SystemExit: 3"),
]

BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64, 16: torch.complex128}


def roll_by_numpy(x: Tensor, shifts: Any, dims: Any = None) -> Tensor:
    if np.size(shifts) != (1 if dims is None else np.size(dims)):
        raise ValueError("one shift for each dim")
    rolled = np.roll(x.view(BITS[x.element_size()]).numpy(), shifts, dims)
    return torch.from_numpy(np.array(rolled)).view(x.dtype)


def ifftshift_by_indices(x: Tensor, axes: Any = None) -> Tensor:
    for axis in range(x.dim()) if axes is None else [axes] if isinstance(axes, int) else axes:
        length = x.shape[axis]
        x = x.index_select(axis, (torch.arange(length) + length // 2) % max(length, 1))
    return x.clone()


def cat_in_an_odd_layout(tensors: list[Tensor], dim: int) -> Tensor:
    result = torch.cat(tensors, dim)
    wider = result.new_empty((2, *reversed(result.shape), 2))[1, ..., 1]
    return wider.permute(*reversed(range(result.dim()))).copy_(result)


def stack_with_lazy_conjugates(tensors: list[Tensor], **kwargs: Any) -> Tensor:
    return torch.stack(tensors, **kwargs).conj().resolve_conj().conj()


def hstack_growing_its_buffer(tensors: list[Tensor]) -> Tensor:
    result = torch.hstack(tensors)
    return torch.empty(1, dtype=result.dtype).resize_(result.shape).copy_(result)


def round_keeping_broadcasts(x: Tensor, **kwargs: Any) -> Tensor:
    once = x[tuple(slice(1) if stride == 0 else slice(None) for stride in x.stride())]
    return torch.round(once, **kwargs).expand(x.shape)


RIGHT: list[tuple[Callable[..., Any], str]] = [
    (roll_by_numpy, "roll"),
    (ifftshift_by_indices, "fft_ifftshift"),
    (cat_in_an_odd_layout, "cat"),
    (stack_with_lazy_conjugates, "stack"),
    (hstack_growing_its_buffer, "hstack"),
    (round_keeping_broadcasts, "round"),
    (torch.Tensor.round_, "round_"),
    (torch.Tensor.copy_, "copy_"),
    (lambda x, *, out: out.copy_(x), "copy_out"),
]


class Catalogued(unittest.TestCase):
    def test_tells_a_wrong_integer_that_equals_the_poison_from_an_unwritten_one(self) -> None:
        def off_by_one(x: Tensor) -> Tensor:
            return torch.where(x == -90, -91, x)

        with self.assertRaisesRegex(opcert.Finding, "wrong_value") as raised:
            opcert.check(off_by_one, "floor", dtypes=["i8"])
        self.assertNotIn("unwritten_output", str(raised.exception))

    def test_finds_each_fault(self) -> None:
        for function, op, kind, words in WRONG:
            with self.subTest(function=function.__name__, words=words):
                with self.assertRaises(opcert.Finding) as caught:
                    opcert.check(function, op, device="cpu")
                self.assertIsInstance(caught.exception, AssertionError)
                self.assertEqual(caught.exception.kind, kind, caught.exception)
                self.assertIn(words, str(caught.exception))

    def test_finds_a_reused_buffer_in_any_result_and_beside_torch_compile(self) -> None:
        compiled, kept = torch.compile(lambda x: x + 1, backend="eager"), {}

        def sort(x: Tensor, **kwargs: Any) -> tuple[Tensor, Tensor]:
            compiled(torch.ones(1))
            values, indices = torch.sort(x, **kwargs)
            return values, kept.setdefault(x.shape, indices).copy_(indices)

        with self.assertRaisesRegex(opcert.Finding, "shares memory"):
            opcert.check(sort, "sort", device="cpu", dtypes=["f32"], domain={"max_elements": 8})

    def test_passes_right_kernels(self) -> None:
        for function, op in RIGHT:
            with self.subTest(function=function.__name__):
                self.assertGreater(opcert.check(function, op, device="cpu").cases, 300)

    def test_keeps_to_a_domain(self) -> None:
        domain = {"layouts": "contiguous"}
        opcert.check(round_out_through_a_copy, "round_out", device="cpu", domain=domain)
        opcert.check(round_through_f32, "round", device="cpu", dtypes=[torch.float32, "f16"])
        opcert.check(round_losing_zero_sign, "round", device="cpu", fail_on="refusal")

    def test_leaves_out_calls_with_a_keyword_that_the_function_lacks(self) -> None:
        for function, op in [
            (lambda x: x.round(), "round"),
            (lambda x, shifts, block=64: x.roll(shifts), "roll"),
        ]:
            passed = opcert.check(function, op, device="cpu", dtypes=["f32"])
            self.assertGreater(passed.unsupported, 0)

    def test_reads_the_parameters_of_a_pybind11_function(self) -> None:
        # It takes one argument, without a name.
        function = torch._C._functorch.is_batchedtensor
        with self.assertRaisesRegex(opcert.SetupError, "no valid call was judged"):
            opcert.check(function, "softmax", device="cpu", dtypes=["f32"])

    def test_does_not_credit_pytorch(self) -> None:
        self.assertEqual(
            opcert.check(round_keeping_broadcasts, "round", device="cpu").ran, "fallback"
        )
        self.assertEqual(opcert.check(roll_by_numpy, "roll", device="cpu").ran, "unknown")

    def test_leaves_pytorch_as_it_was(self) -> None:
        before = torch.library.Library.impl, torch._C._dispatch_tls_local_include_set().raw_repr()
        opcert.check(torch.roll, "roll", device="cpu", dtypes=["u8"])
        after = torch.library.Library.impl, torch._C._dispatch_tls_local_include_set().raw_repr()
        self.assertEqual(after, before)
        self.assertEqual(torch.empty(2).untyped_storage().nbytes(), 8)

    def test_refuses_what_it_cannot_test(self) -> None:
        def unsupported(x: Tensor, **kwargs: Any) -> Tensor:
            raise NotImplementedError

        for words, function, op, options in [
            ('did you mean "round"', torch.round, "rond", {}),
            ("argument: 'warps'", lambda x, *, warps: x.round(), "round", {}),
            ("no valid call was judged", unsupported, "round", {}),
            ('did you mean "ranks"', torch.round, "round", {"domain": {"rank": 2}}),
            ('did you mean "quick"', torch.round, "round", {"profile": "quik"}),
        ]:
            with self.subTest(words=words), self.assertRaisesRegex(opcert.SetupError, words):
                opcert.check(function, op, device="cpu", **options)

    def test_can_be_interrupted(self) -> None:
        def interrupted(x: Tensor, **kwargs: Any) -> Tensor:
            raise KeyboardInterrupt

        with self.assertRaises(KeyboardInterrupt):
            opcert.check(interrupted, "round", device="cpu")
