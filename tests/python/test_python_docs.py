"""The examples of docs/python.md run, one after another."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "python.md"


def test_the_example_of_the_readme_runs(run_python):
    readme = (PAGE.parents[1] / "README.md").read_text()
    (block,) = re.findall(r"^```python\n(.*?)^```", readme, re.MULTILINE | re.DOTALL)
    assert run_python(block + "    assert book['jets'].sum(flow=True) == 1000\n")


def test_the_example_of_reproducible_sums_runs(run_python):
    page = PAGE.with_name("reproducible.md").read_text()
    (block,) = re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert run_python(block + "print('done')") == "done"


def test_the_examples_run(run_python, device):
    blocks = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    blocks = [block for block in blocks if device != "cpu" or "cupy" not in block]
    assert len(blocks) >= 5
    assert run_python("\n".join(blocks) + "\nprint('done')").endswith("done")
