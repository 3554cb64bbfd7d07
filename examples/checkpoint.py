"""A checkpoint file that is either whole or absent, and that knows what it is.

Version 1 is one JSON object: `format`, `version`, `settings`, `state`, and `sha256`, the digest of
`[settings, state]` as `json.dumps` writes it with sorted keys. Floats survive JSON to the last bit.
"""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

FORMAT = "batched-linalg iPEPS checkpoint"
VERSION = 1


class CheckpointError(Exception):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path} {cause}. It is left as it is; name another file, or remove it.")


def digest(settings: Any, state: Any) -> str:
    return hashlib.sha256(json.dumps([settings, state], sort_keys=True).encode()).hexdigest()


def save(path: Path, settings: dict[str, Any], state: dict[str, Any]) -> None:
    content = {"format": FORMAT, "version": VERSION, "settings": settings, "state": state}
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("w") as file:
            json.dump(content | {"sha256": digest(settings, state)}, file)
            file.flush()
            os.fsync(file.fileno())  # The data must reach the disk before the name does.
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def load(path: Path, settings: dict[str, Any]) -> dict[str, Any] | None:
    """The state that a run with these settings saved, or None if there is no file yet."""
    if not path.exists():
        return None
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        raise CheckpointError(path, "is damaged, or not a checkpoint") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise CheckpointError(path, "is not a checkpoint of this program")
    if (version := content.get("version")) != VERSION:
        raise CheckpointError(path, f"is a checkpoint of version {version}, not {VERSION}")
    if content.get("sha256") != digest(content.get("settings"), content.get("state")):
        raise CheckpointError(path, "is a damaged checkpoint: its checksum is wrong")
    if content["settings"] != settings:
        raise CheckpointError(path, f"is the checkpoint of a run with {content['settings']}")
    return content["state"]
