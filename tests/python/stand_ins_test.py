"""What a refused call was to try is tried in a call nearer to the example."""

import ctypes

from checking import Checking, randn, with_a_thin_plan


def scaled(x, weight, shift):
    return (x * weight).roll(shift, -1)


def choosy(x, weight, shift):
    """It refuses nearly all that is unlike its example."""
    if x.dim() != 2 or x.shape[1] % 64 or shift != 2:
        raise NotImplementedError
    return scaled(x, weight, shift)


def inputs():
    return [randn(5, 128), randn(128), 2]


@with_a_thin_plan
class StandIns(Checking):
    def test_most_of_the_plan_is_still_judged_and_the_refusals_are_counted(self):
        whole, passed = (self.passes(kernel, scaled, inputs()) for kernel in (scaled, choosy))
        self.assertGreater(passed.cases, 0.8 * whole.cases)
        self.assertGreater(passed.unsupported, 0)
        self.assertEqual(whole.never_varied, ())
        self.assertEqual(passed.never_varied, ("shift", "the rank"))

    def test_a_fault_in_a_long_row_is_found(self):
        def wrong(x, weight, shift):
            return choosy(x, weight, shift) * (x.shape[1] <= 1024)

        self.fails(wrong, scaled, inputs())

    def test_a_crash_in_a_stand_in_is_a_finding_with_its_own_shapes(self):
        def crashing(x, weight, shift):
            result = choosy(x, weight, shift)
            if x.shape[1] == 1152:
                ctypes.string_at(0)
            return result

        self.fails(crashing, scaled, inputs(), "1152", "crash", isolate=True)
