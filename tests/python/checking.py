"""What the tests of opcert.check with a reference share."""

import unittest
from unittest import mock

import opcert
import torch
from opcert._fused import definition

# For tests that do not rest on a rare case.
with_a_thin_plan = mock.patch.dict(definition._BUDGETS, quick=definition.Budget(1e6, 1.2e7, 1))


def randn(*shape, dtype=torch.float32, grad=False):
    return torch.randn(shape).to(dtype).requires_grad_(grad)


def norm_inputs(dtype=torch.float32, grad=False):
    return [randn(5, 48, dtype=dtype, grad=grad), randn(48, dtype=dtype, grad=grad), 1e-5]


def attention_inputs(dtype=torch.float32, grad=False):
    return [randn(2, 3, length, 16, dtype=dtype, grad=grad) for length in (5, 40, 40)]


class Checking(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)

    def passes(self, kernel, reference, inputs, **options):
        passed = opcert.check(kernel, reference=reference, inputs=inputs, **options)
        self.assertGreater(passed.cases, 50)
        self.assertGreater(passed.judged, 0.5)
        return passed

    def fails(self, kernel, reference, inputs, words=".", kind="wrong_value", **options):
        with self.assertRaises(opcert.Finding) as caught:
            opcert.check(kernel, reference=reference, inputs=inputs, **options)
        self.assertIn(caught.exception.kind, kind.split(), caught.exception)
        self.assertRegex(str(caught.exception), words)

    def refuses(self, kernel, reference, inputs, words, **options):
        with self.assertRaisesRegex(opcert.SetupError, words):
            opcert.check(kernel, reference=reference, inputs=inputs, **options)
