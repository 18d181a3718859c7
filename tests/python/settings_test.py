"""opcert.check on a device that is not the CPU, and under the settings that test files make."""

import fused_kernels as kernels
import opcert
import torch
from backends import mock_device  # noqa: F401 (it adds the device)
from checking import Checking, norm_inputs, with_a_thin_plan


def ramp(x):
    return x * torch.ones(x.shape[-1]).cumsum(0).to(x.dtype)


def short_ramp(x):
    return x * torch.ones(x.shape[-1]).cumsum(0).clamp(max=60).to(x.dtype)


class NoGradient(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: ramp(x))
    backward = staticmethod(lambda ctx, incoming: incoming * 0)


@with_a_thin_plan
class Settings(Checking):
    def test_leaves_the_default_device_to_the_kernel(self):
        torch.set_default_device("mock")
        self.addCleanup(torch.set_default_device, None)
        inputs = [torch.randn(3, 8, device="cpu").to("mock").requires_grad_()]
        self.assertEqual(self.passes(ramp, ramp, inputs).gradients, ("x",))
        self.assertEqual(self.passes(lambda x: ramp(x.detach()), ramp, inputs).gradients, ())
        self.fails(short_ramp, ramp, inputs, "longer than 60")

    def test_takes_a_reference_that_names_the_device(self):
        table = torch.randn(8).to("mock")

        def shifted(x):
            return x * table + torch.ones(8, device="mock")

        inputs = [torch.randn(3, 8).to("mock")]
        self.passes(shifted, shifted, inputs)
        self.fails(lambda x: shifted(x) * 1.01, shifted, inputs)

    def test_checks_gradients_in_inference_mode(self):
        with torch.inference_mode():
            inputs = [torch.randn(3, 8, requires_grad=True)]
            self.assertEqual(self.passes(ramp, ramp, inputs).gradients, ("x",))
            self.fails(NoGradient.apply, ramp, inputs, "the gradient of x")

    @torch.inference_mode()
    def test_lets_a_kernel_write_to_its_inference_tensors(self):
        calls = torch.zeros(())

        def counted(x):
            calls.add_(1)
            x.mul_(2)

        self.passes(counted, lambda x: x.mul_(2), [torch.randn(3, 8)])
        self.assertGreater(calls, 50)

    def test_has_the_same_limits_with_another_default_dtype(self):
        inputs = norm_inputs()
        usual = self.passes(kernels.fused_rms_norm, kernels.rms_norm, inputs)
        torch.set_default_dtype(torch.bfloat16)
        self.addCleanup(torch.set_default_dtype, torch.float32)
        passed = self.passes(kernels.fused_rms_norm, kernels.rms_norm, inputs)
        self.assertEqual(passed.tolerance, usual.tolerance)

    def test_turns_pytorchs_shortcuts_off_for_the_check(self):
        def allowed():
            matmul = torch.backends.cuda.matmul
            return torch.backends.cudnn.allow_tf32, matmul.allow_bf16_reduced_precision_reduction

        seen = set()
        opcert.check(lambda x: seen.add(allowed()) or -x, "neg", dtypes=["f32"])
        self.assertEqual((seen, allowed()), ({(False, False)}, (True, True)))
