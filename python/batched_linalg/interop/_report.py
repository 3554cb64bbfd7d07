"""What an adapter has done."""

from collections import Counter
from collections.abc import Callable


class DeclinedError(Exception):
    """The step is left to the library, for the reason given. Nothing has been changed.

    Without a reason it is not counted, as suits a step that goes on to another hook.
    """


class Report:
    """For each kind of step, how many the adapter served and why it left the others. Print it.

    Attributes:
        served: The count by kind of step.
        declined: The count by kind of step and reason.
    """

    def __init__(self) -> None:
        self.served = Counter[str]()
        self.declined = Counter[tuple[str, str]]()
        self._lost: dict[str, str] = {}
        self._pending: list[Callable[[], object]] = []

    @property
    def lost(self) -> dict[str, str]:
        """By name, why a hook is not used. Within the context, all are tried for this."""
        for run_trial in self._pending:
            run_trial()
        return dict(self._lost)

    def __repr__(self) -> str:
        rows = [("Step", "Ours", "Library's", "Why")]
        for step in sorted({*self.served, *(step for step, _ in self.declined)}):
            reasons = {why: n for (kind, why), n in self.declined.most_common() if kind == step}
            counted = (f"{why} ({n})" if len(reasons) > 1 else why for why, n in reasons.items())
            counts = self.served[step], sum(reasons.values())
            rows.append((step, str(counts[0]), str(counts[1]), "; ".join(counted)))
        a, b, c = (max(len(row[column]) for row in rows) for column in range(3))
        lines = [f"{w:{a}}  {x:>{b}}  {y:>{c}}  {z}".rstrip() for w, x, y, z in rows]
        return "\n".join([*lines, *(f"Lost: {name}, as {why}" for name, why in self._lost.items())])
