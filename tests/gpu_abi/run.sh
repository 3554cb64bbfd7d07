#!/bin/sh
# Check against the vendors' real headers, libraries and compilers. Needs no GPU, but g++, one of
# micromamba, mamba and conda, and 1.5 GB of downloads, which stay in build/gpu_abi.
set -eu
cd "$(dirname "$0")/../.."
python=${PYTHON:-python}
rocm=$PWD/build/gpu_abi/rocm

install() {
    requirements=tests/gpu_abi/$1
    target=build/gpu_abi/$2
    if ! cmp -s "$requirements" "$target/$1"; then
        rm -rf "$target"
        "$python" -m pip install --quiet --no-deps --target "$target" --requirement "$requirements"
        cp "$requirements" "$target"
    fi
}
install requirements.txt nvidia
install requirements-older.txt older
if [ ! -e "$rocm/lib/libhiprtc.so" ]; then
    conda=$(command -v micromamba || command -v mamba || command -v conda) ||
        { echo "hipRTC comes from conda-forge: install micromamba" >&2; exit 1; }
    "$conda" create --quiet --yes --prefix "$rocm" --channel conda-forge hip-runtime-amd=6.3.3
fi
exec "$python" -m pytest -q tests/gpu_abi "$@"
