"""Which of TeNPy's steps are worth a plan. Each function takes the arguments of one."""

from typing import Any

# If an environment is below both, TeNPy's step takes no longer than our plan.
FEWEST_BLOCKS, SHORTEST_BOND = 64, 24
# On a site with more, our passes over θ take longer than TeNPy's few products around our SVD.
_MOST_ENTRIES_IN_TEBD = 10_000


def _is_large(environment: Any, plan_cost: float = 1) -> bool:
    has_many_blocks = environment.stored_blocks >= plan_cost * FEWEST_BLOCKS
    return bool(has_many_blocks or max(environment.shape) >= plan_cost * SHORTEST_BOND)


def lanczos(self: Any, *_: Any, **__: Any) -> bool:
    """TeNPy's wrappers pass `LP` on. An operator without one is declined later, and by its kind."""
    return not hasattr(self.H, "LP") or hamiltonian(self.H)


def hamiltonian(self: Any, *_: Any, **__: Any) -> bool:
    return _is_large(self.LP) or _is_large(self.RP)


def environment(self: Any, i: int, *given: Any, **named: Any) -> bool:
    return _is_large(*given, *named.values())


def mixer(self: Any, engine: Any, theta: Any, i0: int, *_: Any, **__: Any) -> bool:
    return _is_large(engine.env.get_LP(i0), plan_cost=3)


def tebd(self: Any, i: int, U_bond: Any) -> bool:
    site = self.psi.get_B(i, form=None)
    is_small = sum(block.size for block in site._data) <= _MOST_ENTRIES_IN_TEBD
    return bool(is_small and site.stored_blocks >= FEWEST_BLOCKS)
