"""What `jax.export` needs to store a program that calls us, and to run it in another process."""

import jax.export

from .._base.pytrees import NODES, TreeNode
from .._call.bind import RESULT_TYPES
from . import handler


def prepare() -> None:
    """A stored program is never lowered by us, so nothing later would register the handler."""
    for platform in handler.PLATFORMS:
        handler.register(platform)
    for node in NODES:
        _name_container(node)
    for kind in RESULT_TYPES.values():
        jax.export.register_namedtuple_serialization(kind, serialized_name=_stored_name(kind))


def _stored_name(kind: type) -> str:
    return f"batched_linalg.{kind.__name__}"


def _name_container(node: TreeNode) -> None:
    jax.export.register_pytree_node_serialization(
        node.kind,
        serialized_name=_stored_name(node.kind),
        serialize_auxdata=lambda rest: node.to_text(rest.identity).encode(),
        deserialize_auxdata=lambda stored: node.recall(node.from_text(stored.decode())),
    )
