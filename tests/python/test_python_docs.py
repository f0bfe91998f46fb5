"""The examples of docs/python.md run, one after another."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "python.md"


def test_the_examples_run(run_python, device):
    blocks = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    blocks = [block for block in blocks if device != "cpu" or "cupy" not in block]
    assert len(blocks) >= 5
    assert run_python("\n".join(blocks) + "\nprint('done')").endswith("done")
