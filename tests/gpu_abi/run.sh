#!/bin/sh
# Check against the vendors' real headers, libraries and compilers. Needs no GPU, but g++, one of
# micromamba, mamba and conda, and 1.4 GB of downloads, which stay in build/gpu_abi.
set -eu
cd "$(dirname "$0")/../.."
python=${PYTHON:-python}
requirements=tests/gpu_abi/requirements.txt
nvidia=build/gpu_abi/nvidia
rocm=$PWD/build/gpu_abi/rocm

if ! cmp -s $requirements $nvidia/requirements.txt; then
    rm -rf $nvidia
    "$python" -m pip install --quiet --no-deps --target $nvidia --requirement $requirements
    cp $requirements $nvidia
fi
if [ ! -e "$rocm/lib/libhiprtc.so" ]; then
    conda=$(command -v micromamba || command -v mamba || command -v conda) ||
        { echo "hipRTC comes from conda-forge: install micromamba" >&2; exit 1; }
    "$conda" create --quiet --yes --prefix "$rocm" --channel conda-forge hip-runtime-amd=6.3.3
fi
exec "$python" -m pytest -q tests/gpu_abi "$@"
