"""Checks the arrays that the user gives as `out`."""

from collections.abc import Sequence
from typing import Any

from .._arrays.library import DType, Library
from .._base.types import Array, Shape
from ..packed import checked
from .aliasing import first_overlap
from .containers import Blocks, Container, Flat, Stacked, unwrap
from .description import Slot
from .failures import explain
from .inputs import Prepared
from .shapes import Output


def one_per_output(slots: Sequence[Slot], out: Any) -> list[Any]:
    """A named tuple goes by name. Outputs under other names take the places that are left."""
    if len(slots) == 1:
        return [out]
    if not (isinstance(out, tuple | list) and len(out) == len(slots)):
        raise ValueError(f"out must be a tuple of {len(slots)} containers, like the result")
    names, given = [slot.name for slot in slots], getattr(out, "_fields", None)
    if given is None:
        return list(out)
    others = (getattr(out, name) for name in given if name not in names)
    return [getattr(out, name) if name in given else next(others) for name in names]


def unwrap_out(container: Container, given: Any, slot: Slot) -> Blocks:
    """One output's part of `out`, for results in this kind of container."""
    if isinstance(container, Flat):
        return unwrap(given, slot.ndim, f"out's {slot.name}")
    arrays = [given] if isinstance(container, Stacked) else container.per_block(given, "out")
    return Blocks(container, arrays, slot.ndim)


def check_target(prepared: Prepared, target: Blocks, output: Output) -> None:
    """Refuse a part of `out` that cannot take this output."""
    library, dtype = prepared.library, output.element.dtype(prepared.dtype)
    if not (isinstance(target.container, Flat) and isinstance(output.container, Flat)):
        check_writable(library, target, dtype, output.shapes)
        return
    given, wanted = target.container.layout, output.container.layout
    check_flat_target(library, target.arrays[0], dtype, f"the data of {target.operand}")
    checked(target.arrays[0], given)
    if given is not wanted and given.shape_list != wanted.shape_list:
        pairs = enumerate(zip(given.shape_list, wanted.shape_list, strict=False))
        block = next((i for i, (x, y) in pairs if x != y), min(len(given), len(wanted)))
        raise ValueError(
            f"{target.operand} differs in block {block} from the result's shapes; "
            "see plan(...).shapes"
        )


def check_writable(
    library: Library[Any], target: Blocks, dtype: DType, shapes: list[Shape] | None = None
) -> None:
    """Without `shapes`, the core judges those."""

    def fit(arrays: list[Array], wanted: list[Shape] | None) -> bool:
        if not library.are_writable(arrays, dtype):
            return False
        if wanted is None:
            return {array.ndim for array in arrays} <= {target.ndim}
        return [array.shape for array in arrays] == wanted

    if fit(target.arrays, shapes):
        return
    for position, array in enumerate(target.arrays):
        if not fit([array], shapes and [shapes[position]]):
            shape = f"of shape {shapes[position]}" if shapes else f"of {target.ndim} axes"
            raise _unwritable(f"out for {target.label(position)}", library, dtype, shape, array)


def check_flat_target(library: Library[Any], array: Array, dtype: DType, name: str) -> None:
    if not (library.are_writable([array], dtype) and array.ndim == 1):
        raise _unwritable(name, library, dtype, "of one axis", array)


def _unwritable(
    name: str, library: Library[Any], dtype: DType, shape: str, given: object
) -> ValueError:
    details = (f" of {x} {getattr(given, x)}" for x in ("dtype", "shape") if hasattr(given, x))
    return ValueError(
        f"{name} must be a writable {dtype.name.lower()} array {shape} ({library.name}, without "
        f"gradients or lazy flags), not a {type(given).__name__}{','.join(details)}"
    )


def refuse_overlap(given: Sequence[Blocks], prepared: Prepared, targets: Sequence[Blocks]) -> None:
    """The core looks for overlaps itself, but sees only the copies of converted arrays."""
    library = prepared.library
    converted = [
        library.adopt(original)
        for before, after in zip(given, prepared.inputs, strict=True)
        if before is not after
        for original, array in zip(before.arrays, after.arrays, strict=True)
        if original is not array
    ]
    for target in targets if converted else ():
        if (position := first_overlap(library, converted, target.arrays)) >= 0:
            kind, message = explain("OUTPUT_OVERLAPS_INPUT", target.label(position))
            raise kind(message)


def refuse_out(is_given: bool) -> None:
    """For a call whose inputs carry derivatives."""
    if is_given:
        raise ValueError("out cannot carry gradients; leave it out, or detach the blocks")
