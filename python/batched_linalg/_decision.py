"""The truncation rule, applied by the core to spectra at hand."""

from typing import Any

from ._arrays.library import Library
from ._arrays.numpy import NUMPY
from ._blocks import Container
from ._failures import public_error
from ._inputs import common_dtype, in_memory
from ._protocol import HOST, core, pack_request
from ._rule import Rule


def decide(
    rule: Rule, container: Container, library: Library, spectra: list[Any], gives_nan: bool = False
) -> tuple[list[int], list[Any]]:
    """Each block's rank and each group's error, for prepared vectors or one stack of them.

    With `gives_nan`, a spectrum that holds NaN keeps nothing, and its group's error is NaN.
    """
    dtype = common_dtype(library, spectra)
    on_host = list(map(library.to_numpy, in_memory(library, container, spectra)))
    request = pack_request(0, dtype, 0, 0, 1, 0, gives_nan, container.count, 0, *HOST)
    results: list[Any] = []
    if status := core().ranks(request, NUMPY.operand(on_host, 1), rule.packed, None, results):
        raise public_error(status, results, container)
    errors = [library.scalar(error, dtype) for error in memoryview(results[1]).cast("d")]
    return memoryview(results[0]).cast("q").tolist(), errors
