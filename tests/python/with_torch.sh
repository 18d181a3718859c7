#!/bin/sh
# Runs a command, in which `python` stands for the interpreter of Python backends. Exits with 77,
# which ctest shows as skipped, if that has no PyTorch. After --oldest, that is $OPCERT_OLDEST_PYTHON.
if [ "$1" = --oldest ]; then
  shift
  if [ -z "${OPCERT_OLDEST_PYTHON:-}" ]; then
    echo "OPCERT_OLDEST_PYTHON is not set; ./dev test sets it"
    exit 77
  fi
  export OPCERT_PYTHON="$OPCERT_OLDEST_PYTHON"
fi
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
