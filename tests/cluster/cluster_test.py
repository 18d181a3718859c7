"""Shards from the variables of Slurm and MPI, a real mpirun, and workers on several GPUs."""

import os
import shutil
import sys
import unittest
from pathlib import Path
from typing import Any

from program import OPCERT, PLUGIN, RUN_PLUGIN, ProgramTest

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples/slurm/certify.sbatch"
MPIRUN = shutil.which("mpirun.openmpi")
SCRIPT = "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4"
TASK = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=2"


def array(task: int, count: int, least: int, most: int, step: int = 1) -> str:
    values = {"ID": task, "COUNT": count, "MIN": least, "MAX": most, "STEP": step}
    return "".join(f" SLURM_ARRAY_TASK_{key}={value}" for key, value in values.items())


class ClusterTest(ProgramTest):
    def under(self, variables: str, status: int, *arguments: str) -> str:
        """What opcert says on stderr."""
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        return self.expect(
            status, ["env", *variables.split(), OPCERT, *arguments], start_new_session=True
        )[1]

    def reports(self) -> list[str]:
        return sorted(
            str(p.parent.relative_to(self.folder)) for p in self.folder.rglob("report.json")
        )


class Ranks(ClusterTest):
    def test_each_process_takes_its_shard_and_folder(self) -> None:
        for variables, shard, shards in [
            (TASK, 1, 2),
            (TASK + " SLURM_PTY_PORT=1", 1, 2),
            ("SLURM_PROCID=2 SLURM_NTASKS=3", 2, 3),
            ("PMI_RANK=3 PMI_SIZE=4", 3, 4),
            (TASK + " OMPI_COMM_WORLD_RANK=4 OMPI_COMM_WORLD_SIZE=6", 4, 6),
            (SCRIPT + array(1, 4, 1, 4), 0, 4),
            (SCRIPT + array(30, 3, 10, 30, step=10), 2, 3),
            (TASK + array(1, 3, 0, 2), 3, 6),
        ]:
            with self.subTest(variables):
                folder = f"out/shard-{shard}-of-{shards}"
                said = self.under(variables, 0, *RUN_PLUGIN)
                self.assertRegex(said, f"shard {shard}/{shards}, from .*; writing to {folder}\n")
                self.assertEqual(self.reports(), [folder])
                options = self.report(folder)["options"]
                self.assertEqual((options["shard"], options["shards"]), (shard, shards))

    def test_a_lone_process_runs_everything(self) -> None:
        for variables in [
            SCRIPT,
            SCRIPT + " SLURM_STEP_ID=4294967290",
            SCRIPT + " SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1",
            SCRIPT + array(5, 1, 5, 5),
            TASK + " OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1",
        ]:
            with self.subTest(variables):
                self.assertEqual(self.under(variables, 0, *RUN_PLUGIN), "")
                self.assertEqual(self.report()["options"]["shards"], 1)

    def test_an_interactive_shell_runs_everything(self) -> None:
        variables = (TASK + " SLURM_PTY_PORT=1").split()
        on_a_terminal = "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]) != 0)"
        command = [sys.executable, "-c", on_a_terminal, "env", *variables, OPCERT, *RUN_PLUGIN]
        self.expect(0, command, input=b"")
        self.assertEqual(self.report()["options"]["shards"], 1)

    def test_a_ctest_test_is_its_whole_op(self) -> None:
        self.write("opcert.toml", "dtypes = ['f64']")
        settings = {
            "program": OPCERT,
            "backend": PLUGIN,
            "prefix": "mine",
            "reports": self.folder / "out",
            "options": "--profile;quick",
        }
        lines = [f"set({key} [[{value}]])" for key, value in settings.items()]
        lines.append(f"include([[{ROOT}/cmake/opcert_conformance_tests.cmake]])")
        self.write("build/CTestTestfile.cmake", "\n".join(lines))
        self.expect(0, ["env", *array(3, 8, 0, 7).split(), "ctest", "--test-dir", "build"])
        self.assertEqual(self.reports(), ["out/round"])
        self.assertEqual(self.report("out/round")["options"]["shards"], 1)

    def test_flags_win(self) -> None:
        for flags, folder, shards in [
            (["--shard=0/1"], "out", 1),
            (["--shard=2/5"], "out/shard-2-of-5", 5),
            (["--shard=2/5", "--out=out/mine"], "out/mine", 5),
            (["--out=out/all"], "out/all/shard-1-of-2", 2),
        ]:
            self.under(TASK, 0, *RUN_PLUGIN, *flags)
            self.assertEqual(self.reports(), [folder])
            self.assertEqual(self.report(folder)["options"]["shards"], shards)

    def test_fuzzing_ranks_keep_apart(self) -> None:
        self.under(TASK, 0, "fuzz", "--backend", PLUGIN, "--cases", "50")
        self.assertEqual(self.reports(), ["out/rank-1-of-2"])

    def test_bad_variables_are_named(self) -> None:
        for variables, cause in [
            ("PMI_RANK=x PMI_SIZE=2", 'PMI_RANK should be a whole number, and is "x"'),
            ("PMI_RANK=1", "PMI_SIZE should be"),
            ("PMI_RANK=2 PMI_SIZE=2", "number 2 of 2"),
            (array(1, 3, 1, 7), "not evenly spaced; give each process its --shard"),
        ]:
            self.assertIn(cause, self.under(variables, 2, *RUN_PLUGIN))
        self.under(array(1, 3, 1, 7), 0, *RUN_PLUGIN, "--shard=1/8")


class Launchers(ClusterTest):
    def setUp(self) -> None:
        super().setUp()
        self.env["FAULTS"] = "strided zero"
        self.opcert(1, *RUN_PLUGIN, "--out", "whole")

    def assert_equals_one_run(self, out: str) -> None:
        def results(report: Any) -> Any:
            findings = [(f["kind"], f["diagnosis"], f["count"]) for f in report["findings"]]
            return report["complete"], report["counts"], findings

        self.assertEqual(results(self.report(out)), results(self.report("whole")))

    @unittest.skipUnless(MPIRUN, "Open MPI is not installed")
    def test_mpirun(self) -> None:
        self.env |= {
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "OMPI_MCA_oob_tcp_if_include": "lo",
            "OMPI_MCA_plm": "isolated",
        }
        rank = ["sh", "-c", '"$@" || true', "rank", OPCERT, *RUN_PLUGIN, "--write-known"]
        self.expect(0, [str(MPIRUN), "--oversubscribe", "-n", "3", *rank])
        shards = [f"out/shard-{i}-of-3" for i in range(3)]
        self.assertEqual(self.reports(), [*shards, "whole"])
        self.opcert(1, "report", "merge", *(f"{s}/report.json" for s in shards), "--out", "out")
        self.assert_equals_one_run("out")
        # No rank's entries were lost to another's.
        self.opcert(0, *RUN_PLUGIN, "--known", "known.toml")

    def test_the_sbatch_example(self) -> None:
        srun = """#!/bin/sh
            while [ "${1#--}" != "$1" ]; do shift; done
            for task in 0 1; do SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=$task "$@"; done
            """
        self.write("bin/srun", srun).chmod(0o755)
        self.env |= {"PATH": f"{self.folder}/bin:{self.env['PATH']}", "SLURM_JOB_ID": "7"}
        self.expect(1, ["bash", str(EXAMPLE), *RUN_PLUGIN[1:]])
        self.assert_equals_one_run("out/job-7")


class Gpus(ClusterTest):
    def gpus(self, variables: str, jobs: int) -> list[str]:
        """What each worker saw when it last started."""
        self.env.pop("CUDA_VISIBLE_DEVICES", None)
        log = self.write("gpus.log", "")
        backend = os.environ["MOCK_GPU_BACKEND"]
        self.under(variables, 0, *RUN_PLUGIN, "--backend", backend, "--jobs", str(jobs))
        seen = dict(line.split() for line in log.read_text().splitlines())
        self.assertEqual(set(seen), {str(worker) for worker in range(jobs)})
        return [seen[worker] for worker in sorted(seen)]

    def test_workers_take_the_gpus_in_turn(self) -> None:
        # The first worker sees them all, and works on the first.
        self.assertEqual(self.gpus("MOCK_GPUS=AAA", 5), ["all", "1", "2", "0", "1"])
        self.assertEqual(self.gpus("MOCK_GPUS=A", 2), ["all", "all"])

    def test_only_visible_gpus_of_one_model(self) -> None:
        visible = "MOCK_GPUS=AAAA CUDA_VISIBLE_DEVICES=3,1,9,2"
        self.assertEqual(self.gpus(visible, 3), ["3,1,9,2", "1", "3"])
        self.assertEqual(self.gpus("MOCK_GPUS=ABA", 3), ["all", "2", "0"])

    def test_a_backend_that_chooses_is_left_alone(self) -> None:
        self.assertEqual(self.gpus("MOCK_GPUS=AAA MOCK_CURRENT=2", 2), ["all", "all"])
        self.assertEqual(self.gpus("MOCK_GPUS=AAA MOCK_CURRENT=-1", 2), ["all", "all"])

    def test_ranks_of_one_node_start_apart(self) -> None:
        mpi = "PMI_RANK=3 PMI_SIZE=4 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2"
        self.assertEqual(self.gpus("MOCK_GPUS=AAAA " + mpi, 2), ["2", "3"])
        slurm = TASK + " SLURM_LOCALID=1 SLURM_NODEID=2 SLURM_STEP_TASKS_PER_NODE=4(x2),2"
        self.assertEqual(self.gpus("MOCK_GPUS=AAAAAA " + slurm, 2), ["3", "4"])
