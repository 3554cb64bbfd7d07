"""Which of TeNPy's functions we stand in for."""

import functools
import sys

import tenpy
from tenpy.algorithms.mps_common import DensityMatrixMixer, TwoSiteH
from tenpy.linalg import np_conserved as npc
from tenpy.linalg import truncation
from tenpy.linalg.krylov_based import LanczosEvolution, LanczosGroundState
from tenpy.networks.mpo import MPOEnvironment

from .._hooks import Hook, Release
from . import _environments as environments
from . import _factors as factors
from . import _hamiltonians as hamiltonians


def hooks(release: Release) -> list[Hook]:
    found = [
        Hook("combined Hamiltonian", TwoSiteH, "combine_Heff", hamiltonians.combine_Heff),
        Hook("environment", MPOEnvironment, "_contract_LP", environments.contract_LP),
        Hook("environment", MPOEnvironment, "_contract_RP", environments.contract_RP),
        Hook("mixer", DensityMatrixMixer, "mix_rho", environments.mix_rho),
        Hook("SVD", npc, "_svd_worker", factors.svd),
        Hook("eigh", npc, "_eig_worker", factors.eigh),
        *(Hook("QR", module, "qr", factors.qr) for module in (npc, tenpy)),
    ]
    for solver in (LanczosGroundState, LanczosEvolution):
        ours = functools.partial(hamiltonians.run_lanczos, release.hook(solver, "run", "self"))
        found.append(Hook("Lanczos", solver, "run", ours))
    # TeNPy's modules import this one by name.
    for name, module in list(sys.modules.items()):
        if (
            name.partition(".")[0] == "tenpy"
            and vars(module).get("svd_theta") is truncation.svd_theta
        ):
            found.append(Hook("truncated SVD", module, "svd_theta", factors.svd_theta))
    return found
