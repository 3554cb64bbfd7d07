"""Matrix products between the blocks of flat arrays, as a map that is linear in each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.layout import Layout
from .._base.cache import Variants
from .._base.types import Array, Integers
from .._call.containers import Named
from .._call.job import Job
from .._call.kept_plans import tabled_job
from .copying import Copying, block_copies
from .linear import NO_SCALE, Apply, Linear, Scale, scale_words


class Form(NamedTuple):
    """What is done to a factor before it is multiplied: BLAS's op."""

    transposes: bool
    conjugates: bool

    def then(self, other: "Form") -> "Form":
        return Form(self.transposes != other.transposes, self.conjugates != other.conjugates)

    @property
    def number(self) -> int:
        """Its position among the core's choices."""
        return self.transposes + 2 * self.conjugates


AS_IS, TRANSPOSE, ADJOINT = Form(False, False), Form(True, False), Form(True, True)


class ProductTable(NamedTuple):
    """All about the products but their blocks."""

    pairs: Integers | None = None  # a row (i, j, k) for each. Without them, equal positions meet.
    forms: tuple[Form, Form] = (AS_IS, AS_IS)
    scale: Scale = NO_SCALE
    accumulate: bool = False

    def result_count(self, count: int) -> int:
        """How many blocks the products make. The core refuses a table for which that is wrong."""
        if self.pairs is None:
            return count
        return min(max(int(self.pairs[:, 2].max(initial=-1)) + 1, 0), len(self.pairs))

    def job(self, counts: Sequence[int], given: int | None, threads: int) -> Job:
        """For factors with these `counts` of blocks, and any `given` number of results."""
        tables: dict[str, ArrayLike] = {
            "transa": self.forms[0].number,
            "transb": self.forms[1].number,
            "scale": scale_words(self.scale),
            "accumulate": int(self.accumulate),
        }
        if self.pairs is not None:
            tables |= {"pairs": self.pairs, "has_pairs": 1}
        if given is not None:
            tables["outputs"] = given
        results = self.result_count(counts[0]) if given is None else given
        rows = Named(counts[0], "product {}")
        return tabled_job("matmul", rows, tables, threads, counts[1], results)


class Products(Linear):
    """The blocks of a given `output` that get no product become zero."""

    def __init__(
        self, inputs: Sequence[Layout], table: ProductTable, output: Layout | None = None
    ) -> None:
        super().__init__(inputs, table.scale, output)
        self.table, self._given = table, None if output is None else len(output)
        left, right = map(len, inputs)
        rows = left if table.pairs is None else len(table.pairs)
        results = table.result_count(left) if output is None else len(output)
        self.nbytes = 4096 + 64 * rows + 128 * (left + right + results)
        self._adjoints = Variants[_Adjoint]()

    def job(self, threads: int) -> Job:
        return self.table.job(list(map(len, self.inputs)), self._given, threads)

    def adjoint(
        self,
        position: int,
        arrays: Sequence[Array | None],
        size: int,
        cotangent: Array,
        apply: Apply,
    ) -> Array:
        key, other = (position, size), arrays[1 - position]
        assert other is not None
        adjoint = self._adjoints.get(key) or self._adjoints.add(key, self._adjoint(*key))
        factors = (cotangent, other) if adjoint.cotangent_leads else (other, cotangent)
        blocks = apply(adjoint.products, *factors)
        return blocks if adjoint.summing is None else apply(adjoint.summing, blocks)

    def _adjoint(self, position: int, size: int) -> "_Adjoint":
        """For C = s op(A) op(B) with the cotangent G, that of op(A) is conj(s) G op(B)ᴴ.

        That of op(B) is conj(s) op(A)ᴴ G. Applying op to these once more gives those of A and B.
        """
        pairs, forms, scale, _ = self.table
        form, other = forms[position], 1 - position
        cotangent = _Factor(self.output(), form, column=2)
        partner = _Factor(self.inputs[other], forms[other].then(ADJOINT).then(form), column=other)
        # Transposing a product exchanges its factors.
        cotangent_leads = (position == 0) != form.transposes
        left, right = (cotangent, partner) if cotangent_leads else (partner, cotangent)
        table = ProductTable(
            None if pairs is None else pairs[:, [left.column, right.column, position]],
            (left.form, right.form),
            scale if form.conjugates else np.conj(scale),
        )
        layout = self.inputs[position]
        dense = layout.densely()
        fills_array = dense is layout and size == layout.reach
        summing = None if fills_array else block_copies(dense, layout, size)
        return _Adjoint(
            Products([left.layout, right.layout], table, dense), cotangent_leads, summing
        )


class _Factor(NamedTuple):
    layout: Layout
    form: Form
    column: int  # of `pairs`, which counts its blocks


class _Adjoint(NamedTuple):
    products: Products
    cotangent_leads: bool
    summing: Copying | None  # into the input's array, if its blocks share entries or skip some
