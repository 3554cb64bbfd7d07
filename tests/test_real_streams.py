"""Stream order on a real GPU. gpu_sim/test_streams.py has the simulated counterpart."""

import batched_linalg as bl
import numpy as np
import pytest
from support.backends import cupy_backend, torch_gpu_backend
from support.family import blocks_for, check, over

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("start", [torch_gpu_backend, cupy_backend])
@over([bl.batched_svd_compact, bl.batched_svd_trunc, bl.batched_eigh_full, bl.batched_qr_compact])
def test_a_call_waits_for_the_work_on_the_current_stream(rng, start, function):
    gpu = start()
    xp = pytest.importorskip(gpu.library)
    blocks = blocks_for(function, rng, [(6, 5), (30, 30), (200, 190)])
    sources, load = gpu.send(blocks), gpu.send(np.ones((4096, 4096)))
    gpu.fetch(function(sources))
    given = [source * np.nan for source in sources]
    gpu.fetch([*given, load[0] @ load])
    is_torch = gpu.library == "torch"
    with xp.cuda.stream(xp.cuda.Stream()) if is_torch else xp.cuda.Stream(non_blocking=True):
        # The blocks hold NaN until these products have ended.
        for _ in range(20):
            load @ load
        for target, source in zip(given, sources, strict=True):
            target[...] = source
        result = gpu.fetch(function(given))
    check(function, blocks, result)
