"""The results of `benchmarks.gpu`, on disk from the moment that each is known.

`results.jsonl` has a line for each step of each item: "due", "started", and then "done" with its
result or "failed" with the cause. The last line of an item counts.
"""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

Result = dict[str, Any]

NO_GPU = 3  # the status of a worker that finds none


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder, self._path = folder, folder / "results.jsonl"

    def note(self, part: str, item: str, state: str, content: object = None) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._path.open("a", encoding="utf-8") as file:
            # It starts a new line, since a crash may have cut the last one short.
            file.write("\n" + json.dumps([part, item, state, content], ensure_ascii=False))
            file.flush()
            os.fsync(file.fileno())

    def write_file(self, name: str, text: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text, encoding="utf-8")

    def having(self, state: str) -> dict[tuple[str, str], Any]:
        """The content of each item in this `state`, by its part and its name."""
        latest = {}
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            try:
                part, item, *rest = json.loads(line)
            except ValueError:
                continue
            latest[part, item] = rest
        return {key: content for key, (found, content) in latest.items() if found == state}

    def results(self, part: str) -> dict[str, Result]:
        return {key[1]: result for key, result in self.having("done").items() if key[0] == part}

    def failures(self) -> dict[tuple[str, str], str]:
        return self.having("failed")

    def fail_unfinished(self, part: str, cause: str) -> bool:
        """Blame the item at which a worker has ended, and return whether there is one."""
        unfinished = {key: error for key, error in self.having("started").items() if key[0] == part}
        for (_, item), error in unfinished.items():
            self.note(part, item, "failed", error or cause)
        return bool(unfinished)
