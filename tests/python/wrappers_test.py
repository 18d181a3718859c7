"""Kernels behind PyTorch's own wrappers: autograd functions, modules, custom ops, torch.compile."""

import json

from program import ProgramTest


class Wrappers(ProgramTest):
    def test_arguments_are_bound_to_the_signature_inside(self) -> None:
        backend = self.write("""
            DOMAIN = {"dtypes": ["f32"], "invalid_calls": False}

            class _Softmax(torch.autograd.Function):
                @staticmethod
                def forward(ctx, x, dim, dtype=None):
                    return torch.softmax(x.double(), dim).float()
            softmax = _Softmax.apply

            class _Round(torch.autograd.Function):
                @staticmethod
                def forward(x, decimals=0): return torch.round(x, decimals=decimals)
                @staticmethod
                def setup_context(ctx, inputs, output): pass
            round = _Round.apply

            class _Leaky(torch.nn.Module):
                def forward(self, x, neg_slope=0.01):
                    return torch.nn.functional.leaky_relu(x, neg_slope)
            leaky_relu = _Leaky()

            @torch.library.custom_op("mine::tril", mutates_args=())
            def _tril(x: torch.Tensor, diag: int = 0) -> torch.Tensor: return torch.tril(x, diag)
            tril = torch.ops.mine.tril
            """)
        self.run_quick(0, backend)
        self.assertEqual(set(self.origins()), {"softmax", "round", "leaky_relu", "tril"})
        self.assertEqual(self.origins()["tril"], "fallback")

    def test_a_hidden_signature_that_cannot_bind_is_no_finding(self) -> None:
        backend = self.write("""
            @torch.library.custom_op("mine::round", mutates_args=())
            def round(x: torch.Tensor) -> torch.Tensor: return x.round()
            """)
        self.assertIn("decimals", self.run_quick(2, backend, "--dtypes", "f32"))

    def test_scratch_may_grow_into_its_guard_band(self) -> None:
        backend = self.write("""
            DOMAIN = {"dtypes": ["f32"], "invalid_calls": False}
            def neg(x):
                y = torch.empty(x.shape)
                y.resize_(2, *x.shape).copy_(x * -1)
                return y.resize_(x.shape)
            """)
        self.run_quick(0, backend)


class Compiled(ProgramTest):
    def replay(self, status: int, source: str, last: dict, *options: str) -> None:
        """Twelve calls that each compile anew, and then one more."""
        tensors = [
            {"dtype": dtype, "shape": [2] * rank}
            for dtype in ("f16", "f32", "f64")
            for rank in (0, 1, 3, 4)
        ]
        cases = [{"op": "neg", "inputs": [one]} for one in [*tensors, last]]
        (self.folder / "cases.json").write_text(json.dumps({"format": 1, "cases": cases}))
        backend = ("--backend", self.write(source), "--jobs", "1")
        self.opcert(status, "replay", "cases.json", *backend, *options)

    def test_the_compiled_code_runs_past_the_limit_on_recompiling(self) -> None:
        source = """
            def wrong_for_matrices(graph, examples):
                is_matrix = any(torch.is_tensor(x) and x.dim() == 2 for x in examples)
                return (lambda *x: [-graph(*x)[0]]) if is_matrix else graph

            @torch.compile(backend=wrong_for_matrices)
            def neg(x): return x * -1
            """
        self.replay(1, source, {"dtype": "f32", "shape": [2, 3]})
        self.assertEqual(self.kinds(), {("neg", "wrong_value")})

    def test_a_compiler_that_a_call_imports_is_off_the_clock_and_never_gives_up(self) -> None:
        source = """
            import functools, time

            def slow(graph, examples):
                time.sleep(3 * any(torch.is_tensor(x) and x.dim() == 2 for x in examples))
                return graph

            @functools.cache
            def compiled(): return torch.compile(lambda x: x * -1, backend=slow, fullgraph=True)

            def neg(x): return compiled()(torch.ones(2, 2)) is not None and compiled()(x)
            """
        self.replay(0, source, {"dtype": "bf16", "shape": [2]}, "--timeout", "2")
