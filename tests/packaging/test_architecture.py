"""docs/architecture.md names real files and quotes real code."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/architecture.md").read_text()


def test_every_file_that_it_names_exists():
    names = set(re.findall(r"`([\w/]+(?:\.py|/))`", PAGE))
    assert len(names) > 30
    assert [name for name in names if not ((ROOT / name).exists() or (ROOT / "evalgate" / name).exists())] == []


def test_every_example_is_in_the_file_that_it_names():
    examples = re.findall(r"`([\w/]+\.py)`[^`]*:\n\n```python\n(.*?)```", PAGE, re.DOTALL)
    assert len(examples) == 4
    for name, code in examples:
        source = {line.strip() for line in (ROOT / "evalgate" / name).read_text().splitlines()}
        assert {line.strip() for line in code.splitlines()} - source <= {"..."}
