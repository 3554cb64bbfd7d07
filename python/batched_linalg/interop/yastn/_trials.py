"""The tiny programs on which YASTN's functions and ours have to agree.

Each takes YASTN's package and a back end. They leave the back end's random generator alone.
"""

import importlib
from typing import Any

import numpy as np

_AXES = (2, 0), (1, 3)


def _random(
    yastn: Any, backend: Any, signs: Any = (1, -1, -1, 1), ends: Any = (), **options: Any
) -> Any:
    """The axes at the `ends` of a chain have a size of 1."""
    config = yastn.make_config(backend=backend, sym="Z2", fermionic=True, **options)
    sectors = [
        {"t": [0], "D": [1]} if axis in ends else {"t": [0, 1], "D": [1, 2]}
        for axis in range(len(signs))
    ]
    legs = [yastn.Leg(config, s=sign, **leg) for sign, leg in zip(signs, sectors, strict=True)]
    tensor = yastn.zeros(config, legs=legs, dtype="complex128")
    real, imaginary = np.random.default_rng(0).normal(size=(2, tensor.size))
    tensor.data[:] = backend.to_tensor(real + 1j * imaginary, dtype="complex128")
    return tensor


def _seen(tensor: Any) -> Any:
    return tensor.s, tensor.n, tensor.is_consistent(), tensor.to_numpy()


def bookkeeping(yastn: Any, backend: Any) -> Any:
    a = _random(yastn, backend, (1, -1))
    return _seen(a @ a + a), a.config.sym.add_charges((1,), (0,), new_signature=-1)


def products(yastn: Any, backend: Any) -> Any:
    policies = "fuse_to_matrix", "fuse_contracted", "no_fusion"
    tensors = [_random(yastn, backend, tensordot_policy=policy) for policy in policies]
    return [_seen(yastn.tensordot(a, a.transpose((0, 2, 1, 3)), ((3, 1), (1, 0)))) for a in tensors]


def scaling(yastn: Any, backend: Any) -> Any:
    a = _random(yastn, backend)
    weights = yastn.eye(a.config, legs=a.get_legs(1))
    weights.data[:] += weights.data.cumsum(0)
    return _seen(weights.broadcast(a, axes=1)), _seen(a.swap_gate((0, 2)))


def fusion(yastn: Any, backend: Any) -> Any:
    fused = _random(yastn, backend).fuse_legs(_AXES)
    return _seen(fused), _seen(fused.unfuse_legs(1))


def transposition(yastn: Any, backend: Any) -> Any:
    return _seen(_random(yastn, backend).transpose((2, 0, 3, 1)).consume_transpose())


def svd(yastn: Any, backend: Any) -> Any:
    a = _random(yastn, backend, (1, -1, 1))
    U, S, V = a.svd(((2, 0), 1))
    return _seen(U @ S @ V), _seen(S), _seen(a.svd(((2, 0), 1), compute_uv=False))


def eigh(yastn: Any, backend: Any) -> Any:
    a = _random(yastn, backend, (1, -1))
    D, V = (a + a.conj().transpose()).eigh((0, 1))
    return _seen(D), abs(V.to_numpy())


def qr(yastn: Any, backend: Any) -> Any:
    return list(map(_seen, _random(yastn, backend, (1, -1, 1)).qr(((2, 0), 1))))


def network(yastn: Any, backend: Any) -> Any:
    a = _random(yastn, backend)
    indices = (1, -2, -5, -0), (2, 1, -1, 3), (2, -3, -4, 3)
    return _seen(yastn.ncon([a, a, a], indices, conjs=(0, 0, 1), swap=[(-2, -0)]))


def _chain(yastn: Any, empty: Any, signs: Any) -> Any:
    backend = importlib.import_module(f"{yastn.__name__}.backend.backend_np")
    for site, ends in enumerate([[0], [], [2]]):
        empty[site] = _random(yastn, backend, signs, ends)
    return empty


def environments(yastn: Any, mps: Any) -> Any:
    state, operator = (
        _chain(yastn, mps.Mps(3), (-1, 1, 1)),
        _chain(yastn, mps.Mpo(3), (-1, 1, 1, -1)),
    )
    environment = mps.Env(state, [operator, state])
    environment.update_env_(0, to="last")
    environment.update_env_(2, to="first")
    applied = environment.Heff1(state[1], 1), environment.Heff2(state.pre_2site((0, 1)), (0, 1))
    return list(map(_seen, applied))


def two_site_split(yastn: Any, mps: Any) -> Any:
    state = _chain(yastn, mps.Mps(3), (-1, 1, 1))
    weight = state.post_2site_(state.pre_2site((0, 1)), (0, 1), {"D_total": 2})
    return float(weight), _seen(state[0, 1]), _seen(state[0] @ state[0, 1] @ state[1])


def ctmrg(yastn: Any, fpeps: Any) -> Any:
    """One sweep on a state of fermions, in the gauge that is ours too."""
    backend = importlib.import_module(f"{yastn.__name__}.backend.backend_np")
    lattice = fpeps.SquareLattice(dims=(1, 1), boundary="infinite")
    config = yastn.make_config(backend=backend, sym="Z2", fermionic=True)
    leg = yastn.Leg(config, s=1, t=(0, 1), D=(1, 1))
    tensor = yastn.ones(config, legs=[leg.conj(), leg, leg, leg.conj(), leg])
    tensor.data[:] = np.random.default_rng(0).normal(size=tensor.size)
    environment = fpeps.EnvCTM(fpeps.Peps(lattice, tensors={(0, 0): tensor}), init="eye")
    environment.update_({"D_total": 3}, use_qr=False)
    return list(map(_seen, vars(environment[0, 0]).values()))
