#!/bin/sh
# Run the GPU path on the simulated devices, from Python and from Julia. Needs g++ and no GPU.
set -eu
cd "$(dirname "$0")/../.."
python=${PYTHON:-python}

"$python" tests/gpu_sim/build.py >/dev/null
"$python" -m pytest -q tests/gpu_sim
"$python" -m pytest -q tests --backends gpu_sim.backends
"${JULIA:-julia}" --project -O0 --startup-file=no tests/gpu_sim/runtests.jl
