"""Which networks are worth a plan."""

from typing import Any

from ..hooks import require_gain

# If an environment is below both, TeNPy's step takes no longer than our plan.
FEWEST_BLOCKS, SHORTEST_BOND = 64, 24


def require_plan_to_pay(environment: Any, plan_cost: int = 1) -> None:
    has_many_blocks = environment.stored_blocks >= plan_cost * FEWEST_BLOCKS
    pays = has_many_blocks or max(environment.shape) >= plan_cost * SHORTEST_BOND
    require_gain(pays, "few and small blocks")
