"""opcert.record."""

import json

import opcert
import torch
from models import MODELS
from program import ProgramTest


class Record(ProgramTest):
    def test_saves_distinct_calls_that_replay(self) -> None:
        x = torch.randn(4, 6)
        with opcert.record(self.folder / "model.json") as recording:
            for _ in range(3):
                y = torch.cat([x.t(), x.t()], dim=1).roll(2, 0)
            x[:, 1:].round_(decimals=1)
            torch.empty(4, 6, dtype=torch.float16).copy_(x)
            torch.linalg.qr(y)
        cat, roll, round_, copy = json.loads((self.folder / "model.json").read_text())["cases"]
        self.assertEqual(cat["attrs"], {"dim": 1})
        self.assertEqual([one["strides"] for one in cat["inputs"]], [[1, 6], [1, 6]])
        self.assertEqual(roll["attrs"], {"shifts": 2, "dims": 0})
        self.assertEqual((round_["call"], round_["inputs"][0]["offset"]), ("inplace", 1))
        self.assertEqual(copy["out"][0]["dtype"], "f16")
        self.assertEqual(recording.missing, {"linalg_qr": 1})
        self.assertIn("4 passed", self.opcert(0, "replay", "model.json", "--backend", "host"))

    def test_misses_nothing_in_whole_models(self):
        for name, (model, wanted) in MODELS.items():
            with self.subTest(name):
                with torch.no_grad(), opcert.record(self.folder / f"{name}.json") as recording:
                    model()
                self.assertEqual((recording.missing, recording.skipped), ({}, {}))
                self.assertLessEqual(wanted, {case["op"] for case in recording.cases})
        self.opcert(0, "replay", *(f"{name}.json" for name in MODELS), "--backend", "host")

    def test_a_method_counts_as_a_copy_only_if_it_copies(self):
        x = torch.randn(4, 6)
        with opcert.record(self.folder / "model.json") as recording:
            x.reshape(24).float().contiguous()
            x.t().reshape(24).half()
        gathered, cast = recording.cases
        self.assertEqual(gathered["inputs"][0]["strides"], [1, 6])
        self.assertEqual(gathered["out"][0]["strides"], [4, 1])
        self.assertEqual((cast["op"], cast["out"][0]["dtype"]), ("copy", "f16"))

    def test_keeps_ranges_offsets_and_shapes_that_values_make(self):
        bag = torch.nn.EmbeddingBag(9, 4, include_last_offset=True)
        offsets = torch.tensor([0, 1, 1, 7])
        with torch.no_grad(), opcert.record(self.folder / "model.json") as recording:
            index = torch.arange(7, device="cpu")
            bag(index, offsets).nonzero()
            index.nonzero()
            torch.arange(1, 2, 0.25, dtype=torch.float16)
        self.assertEqual((recording.missing, recording.skipped), ({}, {}))
        self.assertEqual(recording.cases[0]["attrs"], {"end": 7})
        self.assertIn("5 passed", self.opcert(0, "replay", "model.json", "--backend", "host"))

    def test_an_exception_leaves_the_file_alone(self) -> None:
        file = self.folder / "model.json"
        file.write_text("earlier")
        with self.assertRaises(ZeroDivisionError), opcert.record(file):
            print(1 / 0)
        self.assertEqual(file.read_text(), "earlier")
