"""What a Python backend needs for a pass: judged calls, its own known failures, unchanged code."""

import subprocess
import time
from pathlib import Path

import opcert
import torch
from program import ProgramTest

TORCH_CPU = str(Path(__file__).resolve().parent / "known/torch-cpu.toml")


class Passing(ProgramTest):
    def test_refusing_invalid_calls_is_not_enough(self):
        backend = self.write("def round(x, **k): raise NotImplementedError")
        self.assertIn("NOT DONE: round: no valid call was judged", self.run_quick(2, backend))
        self.assertGreater(self.report()["counts"]["passed"], 0)

    def test_the_last_line_names_a_fallback(self):
        backend = self.write("def neg(x): return torch.negative(x)")
        output = self.run_quick(0, backend, "--dtypes", "f32")
        self.assertRegex(output, "PASSED: .*a fallback ran for neg")

    def test_a_wrapper_inherits_only_what_pytorch_fails(self):
        source = """
            DOMAIN = {{"dtypes": ["f32"], "invalid_calls": False, "max_elements": 4096}}
            def fmod(x, other): return torch.fmod(x, other){}
            def tril_out(x, diagonal=0, *, out):
                if x.dim() < {}: torch.tril(x, diagonal, out=out)
            """
        self.run_quick(0, self.write(source.format("", 9)), "--known", TORCH_CPU)
        self.assertGreater(self.report()["ops"]["tril"]["known"], 0)
        self.run_quick(1, self.write(source.format(".trunc()", 4)), "--known", TORCH_CPU)
        self.assertLessEqual({("fmod", "wrong_value"), ("tril", "unwritten_output")}, self.kinds())

    def test_a_module_that_has_changed_is_not_resumed_over(self):
        (self.folder / "part.py").write_text("SIGN = -1")
        backend = self.write("""
            import os, time
            calls = []
            def neg(x):
                import part
                calls.append(1)
                if len(calls) > 100 and os.path.exists("stall"):
                    open("stalled", "w").close()
                    time.sleep(100)
                return x * part.SIGN
            """)
        (self.folder / "stall").touch()
        command = [
            self.env["OPCERT"],
            "run",
            "--backend",
            backend,
            "--dtypes",
            "f32",
            "--jobs",
            "1",
        ]
        with subprocess.Popen(
            command, cwd=self.folder, env=self.env, stdout=subprocess.DEVNULL
        ) as run:
            while run.poll() is None and not (self.folder / "stalled").exists():
                time.sleep(0.05)
            run.kill()
        (self.folder / "part.py").write_text("SIGN = +1")
        self.assertIn("part.py has changed", self.expect(2, *command, "--resume"))

    def test_check_takes_known_failures(self):
        def neg(x):
            return x.clone() if x.dim() > 3 else x * -1

        options = {"dtypes": ["f32"], "domain": {"invalid_calls": False}, "device": "cpu"}
        known = self.folder / "known.toml"
        known.write_text('[[known]]\nop = "neg"\nconditions = ["rank>3"]\nreason = "r"')
        self.assertGreater(opcert.check(neg, "neg", known=known, **options).known, 0)
        known.write_text(known.read_text().replace("rank>3", "rank>4"))
        with self.assertRaises(opcert.Finding):
            opcert.check(neg, "neg", known=known, **options)

    def test_check_keeps_to_its_time_and_needs_enough_of_it(self):
        def neg(x):
            time.sleep(0.01)
            return torch.neg(x)

        options = {"dtypes": ["f32"], "device": "cpu", "profile": "standard"}
        self.assertLess(opcert.check(neg, "neg", seconds=6, **options).cases, 600)
        with self.assertRaisesRegex(opcert.SetupError, "before each feature had been tried"):
            opcert.check(neg, "neg", seconds=0.2, **options)
