#!/bin/sh
# Runs a command, in which `python` stands for the interpreter of Python backends. Exits with 77,
# which ctest shows as skipped, if that has no PyTorch.
python=${OPCERT_PYTHON:-python3}
if ! "$python" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("torch"))'; then
  echo "$python has no PyTorch; ./dev test sets one up"
  exit 77
fi
if [ "$1" = python ]; then
  shift
  exec "$python" "$@"
fi
exec "$@"
