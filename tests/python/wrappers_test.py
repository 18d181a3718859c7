"""Kernels behind PyTorch's own wrappers: autograd functions, modules, custom ops, torch.compile."""

from program import ProgramTest, case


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

    def test_a_keyword_that_a_hidden_signature_lacks_is_unsupported(self) -> None:
        backend = self.write("""
            @torch.library.custom_op("mine::round", mutates_args=())
            def round(x: torch.Tensor) -> torch.Tensor: return x.round()
            """)
        self.run_quick(0, backend, "--dtypes", "f32")
        self.assertGreater(self.report()["counts"]["unsupported"], 0)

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
    def replay_last(self, status: int, source: str, last: dict, *options: str) -> None:
        """Twelve calls that each compile anew, and then one more in the same process."""
        tensors = [
            {"dtype": dtype, "shape": [2] * rank}
            for dtype in ("f16", "f32", "f64")
            for rank in (0, 1, 3, 4)
        ]
        before = [{"op": "neg", "inputs": [one]} for one in tensors]
        cases = [{"op": "neg", "inputs": [last], "before": before}]
        self.replay(status, self.write(source), cases, *options)

    def test_the_compiled_code_runs_past_the_limit_on_recompiling(self) -> None:
        source = """
            def wrong_for_matrices(graph, examples):
                is_matrix = any(torch.is_tensor(x) and x.dim() == 2 for x in examples)
                return (lambda *x: [-graph(*x)[0]]) if is_matrix else graph

            @torch.compile(backend=wrong_for_matrices)
            def neg(x): return x * -1
            """
        self.replay_last(1, source, {"dtype": "f32", "shape": [2, 3]})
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
        self.replay_last(0, source, {"dtype": "bf16", "shape": [2]}, "--timeout", "2")

    def test_a_release_without_a_hook_is_an_error(self) -> None:
        (self.folder / "triton").mkdir()
        (self.folder / "triton/runtime.py").write_text("class JITFunction: pass")
        (self.folder / "triton/__init__.py").write_text("from . import runtime")
        backend = self.write("""
            def neg(x):
                try:
                    __import__("triton")
                except Exception:
                    pass
                return x * -1
            """)
        self.assertIn("JITFunction has no run", self.replay(2, backend, [case("neg", [2])]))

    def test_only_the_kernel_is_compiled_around_a_graph_break(self) -> None:
        backend = self.write("""
            graphs = []
            def counting(graph, examples):
                graphs.append(graph)
                return graph

            @torch.compile(backend=counting)
            def compiled(x):
                y = x * -2
                y.tolist(), torch._dynamo.graph_break()
                return torch.cond(y.sum() > 0, lambda y: y / 2, lambda y: y * 0.5, (y,))

            def neg(x):
                y = compiled(x)
                assert len(graphs) == 2, graphs
                return y
            """)
        inputs = [{"dtype": "f32", "shape": [2], "data": [1, 2]}]
        self.replay(0, backend, [{"op": "neg", "inputs": inputs, "repeats": 3}])
