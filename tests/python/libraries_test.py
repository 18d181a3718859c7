"""A backend's libraries are imported once, unless a forked process could not use them."""

import sys
import textwrap

from program import ProgramTest, case

COUNTING = """
    import os, torch
    with open("imports.log", "a") as log: log.write("x")
    """


class Libraries(ProgramTest):
    def imports_in(self, status, library, *options, before=""):
        """Each case has a process of its own."""
        (self.folder / "library.py").write_text(textwrap.dedent(COUNTING + library))
        (self.folder / "imports.log").write_text("")
        (self.folder / "mine.py").write_text(f"{before}from library import *\nDEVICE = 'cpu'\n")
        cases = [case("neg", [length]) for length in (3, 2, 4)]
        self.replay(status, "python:mine.py", cases, *options)
        return len((self.folder / "imports.log").read_text())

    def test_a_lock_and_a_file_are_each_workers_own(self):
        library = """
    import multiprocessing
    lock, own = multiprocessing.Lock(), open(__file__, "rb", buffering=0)

    def neg(x):
        with lock:
            if len(x) == 3: os.abort()
            position = own.tell()
            own.read(1)
            calls.append(x)
            return x * -1 + (position != len(calls) - 1)
    calls = []
    """
        self.assertEqual(self.imports_in(1, library), 1)
        self.assertEqual(self.kinds(), {("neg", "crash")})
        self.assertEqual(self.report()["counts"]["passed"], 2)

    def test_a_library_with_a_thread_is_imported_by_each_worker(self):
        library = """
    from concurrent.futures import ThreadPoolExecutor
    pool = ThreadPoolExecutor(1)
    pool.submit(int).result()
    def neg(x): return pool.submit(lambda: x * -1).result()
    """
        self.assertGreater(self.imports_in(0, library), 3)

    def test_a_setting_before_an_import_holds(self):
        library = """
    SIGN = int(os.environ["SIGN"])
    def neg(x): return x * SIGN
    """
        self.env["SIGN"] = "1"
        self.imports_in(0, library, before="import os\nos.environ['SIGN'] = '-1'\n")

    def test_each_worker_has_its_number(self):
        (self.folder / "library.py").write_text("import os\nNUMBER = os.getenv('OPCERT_WORKER')\n")
        (self.folder / "mine.py").write_text(
            "from library import NUMBER\nDEVICE = 'cpu'\nopen(f'worker-{NUMBER}', 'w').close()\n"
            "def neg(x): return x * -1\n"
        )
        domain = ("--profile", "quick", "--dtypes", "f32", "--jobs", "2")
        self.opcert(0, "run", "--backend", "python:mine.py", *domain)
        self.assertEqual(
            sorted(p.name for p in self.folder.glob("worker-*")), ["worker-0", "worker-1"]
        )

    def test_questions_about_the_gpu_are_answered_by_another_process(self):
        script = """
            import os, sys, types, torch
            from opcert._cuda_facts import answered_elsewhere

            def properties(index):
                return types.SimpleNamespace(major=9, minor=index, asked_in=os.getpid())

            torch.cuda.is_available, torch.cuda.device_count = lambda: True, lambda: 2
            torch.cuda.get_device_properties = properties
            with answered_elsewhere(sys.exit):
                kept = torch.cuda.get_device_properties
                assert torch.cuda.get_device_capability("cuda:1") == (9, 1)
                assert kept(0).asked_in != os.getpid()
            assert kept(0).asked_in == os.getpid()
            with answered_elsewhere(lambda: sys.exit("it starts CUDA")):
                torch.cuda.synchronize()
            """
        self.assertIn(
            "it starts CUDA", self.expect(1, sys.executable, "-c", textwrap.dedent(script))
        )
