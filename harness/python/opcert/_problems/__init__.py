"""The answer to a problem of KernelBench, FlashInfer-Bench or SOL-ExecBench, as a backend."""

from .answer import Answer, script_ops

__all__ = ["Answer", "script_ops"]
