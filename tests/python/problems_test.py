"""opcert check, on problems in the forms of KernelBench and FlashInfer-Bench."""

import json
import os
import textwrap
from unittest import mock

import torch
from opcert._native import Request, SetupError, library
from opcert._problems import Answer
from opcert._problems.definitions import Definition
from opcert._problems.kernelbench import KernelBench
from program import ProgramTest

PROBLEM = """
import torch

class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = torch.nn.Linear(width, width)

    def forward(self, x):
        return self.linear(x.relu())

rows, width = 12, 16
def get_inputs(): return [torch.rand(rows, width)]
def get_init_inputs(): return [width]
"""

DEFINITION = {
    "name": "scaled",
    "axes": {"rows": {"type": "var"}, "width": {"type": "const", "value": 16}},
    "inputs": {
        "x": {"shape": ["rows", "width"], "dtype": "bfloat16"},
        "gain": {"shape": None, "dtype": "float32"},
    },
    "outputs": {"y": {"shape": ["rows", "width"], "dtype": "bfloat16"}},
    "reference": "def run(x, gain): return (x.float() * gain).to(x.dtype)",
}

SAMPLER = {
    "name": "sampler",
    "axes": {"rows": {"type": "const", "value": 64}, "words": {"type": "const", "value": 500}},
    "inputs": {"probs": {"shape": ["rows", "words"], "dtype": "float32"}},
    "outputs": {"word": {"shape": ["rows"], "dtype": "int64"}},
    "reference": "def run(probs):\n"
    "    return (probs * (probs >= probs.topk(4).values[:, -1:])).multinomial(1)[:, 0]",
}

# Its reference is this, after lines that set `chosen` and `shares`.
EXPERTS = """
    y = torch.zeros(x.shape)
    for expert in range(len(weights)):
        tokens, slots = torch.where(chosen == expert)
        y.index_add_(0, tokens, x[tokens].float() * weights[expert] * shares[tokens, slots, None])
    return y"""


def definition(inputs, reference, constraints=(), **axes):
    """An axis of None varies. An input is its dtype and its axes, and y is like the first."""
    tensors = {
        name: {"dtype": text.split()[0], "shape": text.split()[1:]} for name, text in inputs.items()
    }
    return {
        "name": "scaled",
        "axes": {
            name: {"type": "var"} if extent is None else {"type": "const", "value": extent}
            for name, extent in axes.items()
        },
        "constraints": constraints,
        "inputs": tensors,
        "outputs": {"y": {**next(iter(tensors.values())), "dtype": "float32"}},
        "reference": f"import torch\ndef run({', '.join(inputs)}):\n    {reference}",
    }


def model_new(body):
    return f"{PROBLEM}\nclass ModelNew(Model):\n    def forward(self, x):\n" + textwrap.indent(
        textwrap.dedent(body), " " * 8
    )


def solution(source, name="scaled", **spec):
    sources = [{"path": "main.py", "content": "import torch\n" + source}]
    spec = {"language": "python", "entry_point": "main.py::run", **spec}
    return json.dumps({"definition": name, "spec": spec, "sources": sources})


class Problems(ProgramTest):
    def setUp(self):
        super().setUp()
        self.env["XDG_CACHE_HOME"] = str(self.folder / "cache")
        self.env["CUDA_VISIBLE_DEVICES"] = ""
        patch = mock.patch.dict(os.environ, self.env)
        patch.start()
        self.addCleanup(patch.stop)

    def put(self, name, text):
        """As Windows saves it."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8-sig", newline="\r\n")
        return str(path)

    def outcome(self, problem, answer):
        """Of the declared calls, in this process: the kind of the finding, or how it ran."""
        suffix = ".json" if isinstance(problem, dict) else ".py"
        text = json.dumps(problem) if isinstance(problem, dict) else problem
        files = self.put("answer" + suffix, answer), [self.put("problem" + suffix, text)]
        backend = Answer("answer", *files, "quick").backend("answer", "quick", 1)
        request = Request(op=b"declared", profile=b"quick", fail_on=b"refusal", seed=1)
        result = json.loads(library().opcert_py_check(backend.table, request))
        return result.get("error") or result.get("kind") or result["ran"]

    def test_values_of_either_sign_are_tried_at_the_declared_shape(self):
        self.assertEqual(self.outcome(PROBLEM, model_new("return super().forward(x)")), "fallback")
        for body in (
            "return super().forward(x) * 1.05",
            "return self.linear(x if len(x) == 12 else x.relu())",
        ):
            self.assertEqual(self.outcome(PROBLEM, model_new(body)), "wrong_value")

    def test_large_weights_are_followed_in_parts(self):
        wide = PROBLEM.replace("12, 16", "2, 100")
        last_column = "y = super().forward(x); y[:, -1] *= 1.05; return y"
        with mock.patch("opcert._bounds.products._MOST_PART_ELEMENTS", 1000):
            self.assertEqual(self.outcome(wide, model_new("return super().forward(x)")), "fallback")
            self.assertEqual(self.outcome(wide, model_new(last_column)), "wrong_value")

    def test_a_declared_call_is_never_unsupported(self):
        picky = "if (x < 0).any(): raise NotImplementedError\nreturn super().forward(x)"
        self.assertEqual(self.outcome(PROBLEM, model_new(picky)), "refused_valid")

    def test_a_triton_answer_takes_its_path_for_the_gpu(self):
        two_paths = "import math, triton\nreturn super().forward(x.cuda()) + x.is_cuda"
        self.assertEqual(self.outcome(PROBLEM, model_new(two_paths)), "wrong_value")

    def test_a_cached_result_is_a_finding(self):
        cached = """
            known = vars(self).setdefault("known", {})
            return known.setdefault(x.data_ptr(), super().forward(x)).clone()"""
        self.assertIn(self.outcome(PROBLEM, model_new(cached)), ("wrong_value", "unstable"))

    def test_a_large_problem_is_judged_by_rows(self):
        large = PROBLEM.replace("12, 16", "300000, 16")
        last_row = "y = super().forward(x); y[-1] *= 1.05; return y"
        self.assertEqual(self.outcome(large, model_new("return super().forward(x)")), "fallback")
        self.assertEqual(self.outcome(large, model_new(last_row)), "wrong_value")

    def test_every_extent_of_a_var_axis_is_declared(self):
        right = "def run(x, gain, y): y.copy_(x.float() * gain)"
        short = "def run(x, gain, y): y[:128].copy_(x[:128].float() * gain)"
        with mock.patch.dict("opcert._problems.definitions._TOTAL_WORK", quick=1e6):
            self.assertEqual(self.outcome(DEFINITION, solution(right)), "fallback")
            self.assertEqual(self.outcome(DEFINITION, solution(short)), "unwritten_output")

    def test_a_sampler_is_held_to_the_reference_s_chances(self):
        for source, expected in (
            (SAMPLER["reference"], "fallback"),
            ("def run(probs): return probs.multinomial(1)[:, 0]", "wrong_value"),
            ("def run(probs): return probs.argmax(1)", "wrong_value"),
        ):
            answer = solution(source, "sampler", destination_passing_style=False)
            self.assertEqual(self.outcome(SAMPLER, answer), expected)

    def assert_tells_apart(self, problem, right, wrong):
        """The reference from a copy with that text changed."""
        self.assertIn(right, problem["reference"])
        for text, expected in ((right, "fallback"), (wrong, "wrong_value")):
            source = problem["reference"].replace(right, text)
            answer = solution(source, destination_passing_style=False)
            self.assertEqual(self.outcome(problem, answer), expected)

    def draws(self, problem):
        """The arguments of each declared call."""
        read = Definition(self.put("problem.json", json.dumps(problem)), [])
        read.read_answer(self.put("answer.json", solution("def run(*values): pass")))
        read.measure(False, True, "quick")
        return [draw(1) for draw in read.task(torch.device("cpu"), "quick", False).draws]

    def test_tokens_are_judged_beside_those_whose_computed_scores_tie(self):
        inputs = {"x": "bfloat16 tokens width", "gate": "bfloat16 width experts"}
        problem = definition(
            {**inputs, "weights": "float32 experts width"},
            "scores, chosen = (x @ gate).topk(2); shares = scores.float().sigmoid()" + EXPERTS,
            tokens=200,
            width=16,
            experts=4,
        )
        self.assert_tells_apart(problem, "sigmoid()", "sigmoid().flip(1)")

    def test_scores_that_are_ranked_are_first_drawn_without_ties(self):
        problem = definition(
            {"x": "bfloat16 rows width"}, "return x.float().topk(4)[0]", rows=50, width=128
        )
        scores = self.draws(problem)[0][0]
        self.assertEqual({len(row.unique()) for row in scores}, {128})
        self.assertAlmostEqual(float(scores.float().std()), 1, delta=0.05)

    def test_an_answer_that_loses_one_of_two_equal_scores_is_wrong(self):
        problem = definition(
            {"x": "bfloat16 tokens width"}, "return x.float().topk(2)[0]", tokens=None, width=128
        )
        struck = "x.float().masked_fill(x == x.amax(1, True), -1e9).amax(1)"
        self.assert_tells_apart(
            problem, "x.float().topk(2)[0]", f"torch.stack([x.float().amax(1), {struck}], 1)"
        )

    def test_an_integer_may_pack_an_index_and_a_float(self):
        inputs = {"x": "float32 tokens width", "ids": "int32 tokens slots"}
        problem = definition(
            {**inputs, "weights": "float32 experts width"},
            "chosen, shares = ids >> 16, (ids & 0xFFFF).short().view(torch.bfloat16)" + EXPERTS,
            tokens=40,
            slots=2,
            width=16,
            experts=11,
        )
        self.assert_tells_apart(problem, "range(len(weights))", "range(len(weights) - 1)")

    def test_bytes_that_are_read_as_floats_hold_usual_ones(self):
        reference = (
            "return x[:, :296].view(torch.float8_e4m3fn).float() * x[:, 296:].view(torch.float32)"
        )
        ((x,), _) = self.draws(definition({"x": "int8 rows bytes"}, reference, rows=200, bytes=300))
        for part, dtype in ((x[:, :296], torch.float8_e4m3fn), (x[:, 296:], torch.float32)):
            self.assertAlmostEqual(float(part.view(dtype).float().std()), 1, delta=0.2)

    def test_an_axis_is_raised_to_meet_an_inequality(self):
        inputs, constraint = {"x": "float32 pages size"}, "100 <= pages * size"
        problem = definition(inputs, "return x * 2", [constraint], pages=None, size=3)
        self.assertEqual(min(len(x) for (x,) in self.draws(problem)), 34)

    def test_a_length_may_fill_its_row_of_a_page_table(self):
        inputs = {"lens": "int32 rows", "block_table": "int32 rows pages"}
        problem = definition(inputs, "return lens * 1.0", rows=200, pages=3, page_size=4)
        self.assertEqual(self.draws(problem)[0][0].unique().tolist(), list(range(1, 13)))

    def test_short_calls_get_shorter_where_they_are_much_work(self):
        problem = definition({"x": "float32 a b width"}, "return x * 2", a=None, b=None, width=9000)
        with mock.patch.dict("opcert._problems.definitions._TOTAL_WORK", quick=1e5):
            extents = [tuple(x.shape[:2]) for (x,) in self.draws(problem)]
        self.assertEqual(extents, [(2, 2), (2, 2), (1, 1), (17, 2)])

    def reduced_shape(self, problem):
        read = KernelBench(self.put("problem.py", problem))
        read.read_answer(self.put("answer.py", "from torch.nn import Identity as ModelNew"))
        read.measure(False, True, "quick")
        return list(read._outline(read._reduced).inputs[0].shape)

    def test_sizes_are_reduced_as_far_as_it_saves_work(self):
        def layer(width, copies):
            problem = PROBLEM.replace("12, 16", "1024, 1")
            problem = problem.replace("(width, width)", f"({width}, {width})")
            return problem.replace("(x.relu())", f"(x.repeat({copies}, {width}))")

        # The weights are nearly all of the work.
        self.assertEqual(self.reduced_shape(layer(2000, 1)), [16, 1])
        # The rows are, and even four of them are too much.
        self.assertEqual(self.reduced_shape(layer(4, 3_000_000)), [2, 1])

    def test_a_model_that_reads_values_while_it_is_built_is_reduced(self):
        reading = "super().__init__(); self.rate = torch.linspace(0, 1, 3)[1].item()"
        problem = PROBLEM.replace("super().__init__()", reading).replace("12, 16", "1048576, 4")
        self.assertEqual(self.reduced_shape(problem), [32768, 4])

    def test_an_inexact_answer_does_not_pass_where_rounding_explains_any_error(self):
        cancelling = PROBLEM.replace("self.linear(x.relu())", "(self.linear(x + 1) * 1e3).sin()")
        for gain, expected in ((1, "^fallback$"), (0.7, "rounding could explain that")):
            answer = model_new(f"return super().forward(x) * {gain}").replace(PROBLEM, cancelling)
            self.assertRegex(self.outcome(cancelling, answer), expected)

    def test_five_percent_off_is_no_pass_where_the_limits_admit_it(self):
        lossy = PROBLEM.replace("self.linear(x.relu())", "(x.tanh() + 1e6 + 3) - 1e6")
        answer = model_new("return super().forward(x) * 1.05").replace(PROBLEM, lossy)
        self.assertRegex(
            self.outcome(lossy, answer), "5% off would pass|rounding could explain that"
        )

    def test_a_result_of_zeros_does_not_vouch_for_a_loose_one(self):
        reference = "return (x.tanh() + 1e6 + 3) - 1e6, x * 0"
        problem = definition({"x": "float32 rows width"}, reference, rows=3, width=8)
        problem["outputs"]["zeros"] = next(iter(problem["outputs"].values()))
        answer = solution(problem["reference"], destination_passing_style=False)
        self.assertIn("5% off would pass", self.outcome(problem, answer))

    def test_padding_alone_is_no_pass(self):
        reference = (
            "order = (x - x * 1.0 + 1).topk(4)[1]; "
            "return torch.nn.functional.pad(torch.arange(8)[order], (0, 4), value=-1)"
        )
        problem = definition({"x": "float32 rows width"}, reference, rows=3, width=8)
        answer = solution(problem["reference"], destination_passing_style=False)
        self.assertIn("but the padding", self.outcome(problem, answer))

    def test_bad_input_has_its_cause(self):
        for problem, answer, cause in (
            (PROBLEM, PROBLEM, "no class ModelNew"),
            (PROBLEM, "class ModelNew(:", "SyntaxError"),
            ("x = 1", model_new("pass"), "no KernelBench problem"),
            ({"name": "scaled"}, solution(""), "no definition"),
            (DEFINITION, solution("def other(): pass"), "no entry point run"),
            (DEFINITION, solution("", "another"), "solves another"),
            (DEFINITION, solution("").replace("main.py", "../main.py"), "outside the solution"),
        ):
            with self.subTest(cause), self.assertRaisesRegex(SetupError, cause):
                self.outcome(problem, answer)

    def test_a_folder_has_a_row_for_each_answer(self):
        self.put("problems/a.py", PROBLEM)
        self.put("problems/b.py", PROBLEM)
        self.put("answers/a.py", model_new("return super().forward(x.abs())"))
        self.put("answers/broken.json", "{")
        self.opcert(1, "check", "problems", "answers")
        summary = json.loads((self.folder / "out/check.json").read_text())
        wrong, broken = summary["answers"]
        self.assertEqual((broken["result"], broken["reason"]), ("not done", "it is not JSON"))
        self.assertEqual([one["kind"] for one in wrong["findings"]], ["wrong_value"])
        self.assertEqual(summary["unanswered"], ["problems/b.py"])

    def test_a_fault_beyond_the_problem_is_shown_apart(self):
        only_long = """
            if len(x) < 12: raise NotImplementedError
            return x.relu() + (len(x) != 12)"""
        problem = PROBLEM.replace("self.linear(x.relu())", "x.relu()")
        self.put("problem.py", problem.replace("rand(rows, width)", "rand(rows)"))
        self.put("answer.py", model_new(only_long))
        text = self.opcert(0, "check", "problem.py", "answer.py")
        self.assertIn("judged at the declared size", text)
        (answer,) = json.loads((self.folder / "out/check.json").read_text())["answers"]
        self.assertEqual((answer["ran"], answer["findings"]), ("fallback", []))
        self.assertIn("wrong_value", [one["kind"] for one in answer["apart"]])
