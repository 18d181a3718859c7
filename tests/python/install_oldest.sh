#!/bin/sh
# Installs the oldest PyTorch and Triton that opcert supports into the folder $1, unless they are
# there. Its bin/python is for OPCERT_OLDEST_PYTHON.
set -eu
folder=$1 python=3.10 torch=2.6.0 triton=3.2.0
stamp=$folder/installed-$torch-$triton
[ -e "$stamp" ] && exit
echo "installing PyTorch $torch and Triton $triton into $folder" >&2
install() { "$folder/bin/python" -m pip install --quiet --disable-pip-version-check "$@" >&2; }
if command -v micromamba >/dev/null; then
  # PyPI's build needs 3 GB of CUDA libraries, and conda-forge has the oldest Python too.
  micromamba create --quiet --yes --prefix "$(realpath -m "$folder")" --channel conda-forge \
    "python=$python" "pytorch=$torch=cpu_generic*" numpy pip >&2
  install --no-compile "triton==$triton"
else
  python3 -m venv --clear "$folder"
  install "torch==$torch" "triton==$triton" numpy
fi
touch "$stamp"
