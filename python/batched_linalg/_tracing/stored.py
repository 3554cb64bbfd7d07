"""The text of a call, as exported programs store it, in all its versions.

It is the JSON of the spec of `(version, name, inputs, keywords)`, in the words of the public
functions. tests/stored has a program of each version.
"""

import json
from typing import Any

from .trees import Spec, to_text

VERSION = 2


def call_text(name: str, inputs: Spec, keywords: Spec) -> str:
    return to_text(("tuple", VERSION, name, inputs, keywords))


def in_current_version(text: str) -> str:
    _, version, *call = json.loads(text)
    if version > VERSION:
        raise ValueError("this program was traced with a newer batched-linalg; install that one")
    return _from_version_1(*call) if version == 1 else text


# Version 1 has a tuple of arguments: so many inputs, None, and then these keywords in order.
_ARGUMENTS_OF_VERSION_1 = {
    "factorize": (1, "operation threads driver broadening on_error others"),
    "truncation_ranks": (1, "others"),
    "copy": (1, "moves size accumulate conj threads"),
    "pack": (1, ""),
    "matmul": (2, "pairs forms scale accumulate threads"),
    "tensordot": (2, "axes threads"),
}


def _from_version_1(name: str, arguments: list[Any]) -> str:
    (count, names), (_, *specs) = _ARGUMENTS_OF_VERSION_1[name], arguments
    keywords = dict(zip(names.split(), specs[count + 1 :], strict=True))
    if "operation" in keywords:  # ["made", '["Operation", name]']
        _, name = json.loads(keywords.pop("operation")[1])
    if "forms" in keywords:
        _, keywords["transa"], keywords["transb"] = keywords.pop("forms")
    if "others" in keywords:
        _, (_, *others), (_, *values) = keywords.pop("others")
        keywords |= zip(others, values, strict=True)
    mapping = ("dict", ("list", *keywords), ("list", *keywords.values()))
    return call_text(name, ("tuple", *specs[:count]), mapping)
