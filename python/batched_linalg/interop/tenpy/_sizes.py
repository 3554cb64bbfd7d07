"""Which networks are worth a plan."""

from typing import Any

from .._report import DeclinedError

# If an environment is below both, TeNPy's step takes no longer than our plan.
FEWEST_BLOCKS, SHORTEST_BOND = 64, 24


def require_gain(environment: Any, plan_cost: int = 1) -> None:
    has_few_blocks = environment.stored_blocks < plan_cost * FEWEST_BLOCKS
    if has_few_blocks and max(environment.shape) < plan_cost * SHORTEST_BOND:
        raise DeclinedError("few and small blocks")
