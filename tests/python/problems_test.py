"""opcert check, on problems in the forms of KernelBench and FlashInfer-Bench."""

import json
import os
import textwrap
from unittest import mock

from opcert._native import Request, SetupError, library
from opcert._problems import Answer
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
