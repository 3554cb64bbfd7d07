"""Which of TeNPy's functions we stand in for."""

import sys
from typing import Any

from tenpy.algorithms import mps_common, tebd
from tenpy.linalg import krylov_based, truncation
from tenpy.linalg import np_conserved as npc
from tenpy.networks import mpo

from ..hooks import Hook
from . import _environments as environments
from . import _factors as factors
from . import _hamiltonians as hamiltonians
from . import _trials as trials
from ._tebd import update_bond


def hooks() -> list[Hook]:
    lanczos = hamiltonians.run_lanczos
    return [
        Hook("Lanczos", krylov_based, "LanczosGroundState.run", lanczos, trials.lowest, wraps=True),
        Hook("Lanczos", krylov_based, "LanczosEvolution.run", lanczos, trials.evolved, wraps=True),
        Hook("combined Hamiltonian", mps_common, "TwoSiteH.combine_Heff",
             hamiltonians.combine_Heff, trials.combined),
        Hook("environment", mpo, "MPOEnvironment._contract_LP", environments.contract_LP,
             trials.environments),
        Hook("environment", mpo, "MPOEnvironment._contract_RP", environments.contract_RP,
             trials.environments),
        Hook("mixer", mps_common, "DensityMatrixMixer.mix_rho", environments.mix_rho, trials.mixed),
        Hook("TEBD's bond", tebd, "TEBDEngine.update_bond", update_bond, trials.tebd),
        Hook("truncated SVD", truncation, "svd_theta", factors.svd_theta, trials.truncated,
             aliases=_importers(truncation, "svd_theta")),
        Hook("SVD", npc, "_svd_worker", factors.svd, trials.svd),
        Hook("eigh", npc, "_eig_worker", factors.eigh, trials.eigh),
        Hook("QR", npc, "qr", factors.qr, trials.qr, aliases=[sys.modules["tenpy"]]),
    ]  # fmt: skip


def _importers(source: Any, name: str) -> list[Any]:
    """TeNPy's modules that have imported this function by name."""
    modules = [module for key, module in list(sys.modules.items()) if key.split(".")[0] == "tenpy"]
    function = getattr(source, name, None)
    return [x for x in modules if x is not source and vars(x).get(name) is function]
