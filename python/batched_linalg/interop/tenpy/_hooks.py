"""Which of TeNPy's functions we stand in for."""

import sys
from functools import partial
from typing import Any

from tenpy.algorithms import mps_common, tebd
from tenpy.linalg import krylov_based, truncation
from tenpy.linalg import np_conserved as npc
from tenpy.networks import mpo

from ..hooks import Hook
from . import _environments as environments
from . import _factors as factors
from . import _hamiltonians as hamiltonians
from . import _sizes as sizes
from . import _trials as trials
from ._tebd import update_bond


def hooks() -> list[Hook]:
    lanczos = partial(Hook, "Lanczos", krylov_based, wraps=True, pays=sizes.lanczos)
    growth = partial(Hook, "environment", mpo, trial=trials.environments, pays=sizes.environment)
    return [
        lanczos("LanczosGroundState.run", hamiltonians.run_lanczos, trials.lowest),
        lanczos("LanczosEvolution.run", hamiltonians.run_lanczos, trials.evolved),
        growth("MPOEnvironment._contract_LP", environments.contract_LP),
        growth("MPOEnvironment._contract_RP", environments.contract_RP),
        Hook("combined Hamiltonian", mps_common, "TwoSiteH.combine_Heff",
             hamiltonians.combine_Heff, trials.combined, pays=sizes.hamiltonian),
        Hook("mixer", mps_common, "DensityMatrixMixer.mix_rho", environments.mix_rho, trials.mixed,
             pays=sizes.mixer),
        Hook("TEBD's bond", tebd, "TEBDEngine.update_bond", update_bond, trials.tebd,
             pays=sizes.tebd),
        Hook("truncated SVD", truncation, "svd_theta", factors.svd_theta, trials.truncated,
             aliases=_importers(truncation, "svd_theta")),
        Hook("SVD", npc, "_svd_worker", factors.svd, trials.svd),
        Hook("eigh", npc, "_eig_worker", factors.eigh, trials.eigh),
        Hook("QR", npc, "qr", factors.qr, trials.qr, aliases=[sys.modules["tenpy"]]),
    ]  # fmt: skip


def _importers(source: Any, name: str) -> list[Any]:
    """TeNPy's modules that have imported this function by name."""
    known = sys.modules.copy()
    modules = [known["tenpy"], *(known[key] for key in known if key.startswith("tenpy."))]
    function = getattr(source, name, None)
    return [x for x in modules if x is not source and vars(x).get(name) is function]
