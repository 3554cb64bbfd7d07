"""Makes our containers pytrees of torch and JAX, neither of which is imported for our sake."""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

TORCH_TREES, JAX_TREES = "torch.utils._pytree", "jax.tree_util"


class TreeNode(NamedTuple):
    """A container with the one leaf `data`, and one other attribute that has an `identity`."""

    kind: type
    attribute: str
    rebuild: Callable[[Any, Any], Any]  # from that attribute and the data
    # torch.export needs the identity, which is a constant, and stores it as text.
    recall: Callable[[Any], Any]
    to_text: Callable[[Any], str]
    from_text: Callable[[str], Any]


NODES: list[TreeNode] = []


def register_pytrees() -> None:
    """With those of torch and JAX that have been imported."""
    for framework in (TORCH_TREES, JAX_TREES):
        if framework in sys.modules:
            register_with(framework)


@functools.cache
def register_with(framework: str) -> None:
    for node in NODES:
        (_with_jax if framework == JAX_TREES else _with_torch)(sys.modules[framework], node)


def _with_jax(module: Any, node: TreeNode) -> None:
    module.register_pytree_node(
        node.kind,
        lambda container: ([container._data], getattr(container, node.attribute)),
        lambda rest, leaves: node.rebuild(rest, *leaves),
    )


def _with_torch(module: Any, node: TreeNode) -> None:
    kind, attribute, rebuild, recall, to_text, from_text = node
    module.register_pytree_node(
        kind,
        lambda container: ([container._data], getattr(container, attribute).identity),
        lambda leaves, identity: rebuild(recall(identity), *leaves),
        flatten_with_keys_fn=lambda container: (
            [(module.GetAttrKey("data"), container._data)],
            getattr(container, attribute).identity,
        ),
        serialized_type_name=f"batched_linalg.{kind.__name__}",
        to_dumpable_context=to_text,
        from_dumpable_context=from_text,
    )
