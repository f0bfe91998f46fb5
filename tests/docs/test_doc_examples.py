"""Every example of the manual runs, unless a mark before it says why it cannot."""

import json
import shutil
import subprocess
import tomllib

import pytest
from example_runner import ExampleRunner
from manual import EXAMPLE_LANGUAGES, PAGES, Block
from page_inputs import INPUTS

PARSERS = {"json": json.loads, "toml": tomllib.loads}
# tests/package compiles the C++.
OTHER_LANGUAGES = {"cmake", "cpp", "diff", "promql", "text", "yaml"}
MARKED = [block for page in PAGES for block in page.examples if block.why_not_run or block.needs]


def obstacle(block, device):
    for need in block.needs:
        if (device == "cpu") if need == "GPU" else not shutil.which(need):
            return f"needs {need}"
    return block.why_not_run


@pytest.fixture
def runner(bin_dir, tmp_path):
    with ExampleRunner(bin_dir, tmp_path) as runner:
        yield runner


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(not b.why_not_run for b in page.examples)], ids=repr
)
def test_the_examples_run(page, runner, device):
    if page.name in INPUTS:
        INPUTS[page.name](runner)
    for block in page.examples:
        if not obstacle(block, device):
            runner.run(block)


@pytest.mark.parametrize("block", MARKED, ids=lambda block: block.place)
def test_a_marked_example_parses_and_is_reported_if_left_out(block, device):
    if block.language == "python":
        compile(block.text, block.place, "exec")
    elif block.language == "sh":
        subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)
    if reason := obstacle(block, device):
        pytest.skip(f"{block.place.partition(':')[0]}: {reason}")


@pytest.mark.parametrize("page", PAGES, ids=repr)
def test_no_block_escapes_by_its_language(page):
    known = EXAMPLE_LANGUAGES | OTHER_LANGUAGES | set(PARSERS)
    assert [block.place for block in page.blocks if block.language not in known] == []
    for block in page.blocks:
        if block.language in PARSERS:
            PARSERS[block.language](block.text)


@pytest.mark.parametrize(
    ("language", "text", "complaint"),
    [
        ("python", "assert 1 == 2, 'wrong sum'", "wrong sum"),
        ("sh", "binfleet merge -o out.h5 absent.h5\ntrue", "absent.h5"),
        ("sh", "false | cat", "in the example at"),
        ("sh", "uname", "command not found"),
        ("sh", "echo https://example.invalid/", "must stay on loopback"),
        ("console", "$ echo 1\n2", "printed"),
        ("console", "$ false", "gave 1"),
    ],
)
def test_a_wrong_example_fails(runner, language, text, complaint):
    with pytest.raises(AssertionError, match=complaint):
        runner.run(Block("page.md:1", language, text, "", ()))


def test_addresses_move_to_loopback_and_axes_stay(runner):
    here = runner.on_loopback("127.0.0.1:7460")
    assert here.startswith("127.0.0.1:")
    assert here != "127.0.0.1:7460"
    assert runner.on_loopback('"head:7460" --listen=0.0.0.0:7460') == f'"{here}" --listen={here}'
    assert runner.on_loopback("h=x:1000:0:1 cuda:0") == "h=x:1000:0:1 cuda:0"
