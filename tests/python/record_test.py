"""opcert.record."""

import json

import opcert
import torch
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

    def test_an_exception_leaves_the_file_alone(self) -> None:
        file = self.folder / "model.json"
        file.write_text("earlier")
        with self.assertRaises(ZeroDivisionError), opcert.record(file):
            print(1 / 0)
        self.assertEqual(file.read_text(), "earlier")
