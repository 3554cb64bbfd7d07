"""The Python examples of the manual run as they stand, top to bottom on each page."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text, names = page.read_text(), {"__name__": "__main__"}
    for example in EXAMPLE.finditer(text):
        # The blank lines make a traceback point into the page.
        source = "\n" * text.count("\n", 0, example.start(1)) + example[1]
        exec(compile(source, page, "exec"), names)


def test_links_lead_to_files():
    broken = [
        (page.name, target)
        for page in PAGES
        for target in re.findall(r"\]\(([\w./-]+\.\w+)(?:#[\w-]+)?\)", page.read_text())
        if not (page.parent / target).exists()
    ]
    assert broken == []
