"""`cmake --install`, as a separate project uses it."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import boost_histogram as bh
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "cpp"


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def prefix(bin_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", bin_dir.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


def test_a_separate_project_fills_a_histogram(prefix, programs, tmp_path):
    run("cmake", "-G", "Ninja", "-S", EXAMPLE, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    fleet = programs.start(prefix / "bin" / "binfleet", "up", "--listen", "127.0.0.1:0")

    expected = bh.Histogram(bh.axis.Regular(4, 0, 200), storage=bh.storage.Weight())
    expected.fill([31.5, 88, 42, 250], weight=[0.5, 1.25, 2, 1])
    for outcome in "counted", "duplicate":
        first, *bins = run(tmp_path / "fill_jets", fleet.address).splitlines()
        assert first == outcome
        values, variances = np.loadtxt(bins, unpack=True)
        np.testing.assert_array_equal(values, expected.values(flow=True))
        np.testing.assert_array_equal(variances, expected.variances(flow=True))


def test_headers_keep_to_their_own_folder(prefix):
    assert [path.name for path in (prefix / "include").iterdir()] == ["binfleet"]
    text = "".join(path.read_text() for path in (prefix / "include").rglob("*.h"))
    assert set(re.findall(r'#include "([^/"]+)', text)) == {"absl", "binfleet"}


def test_the_installed_protocol_compiles_by_itself(prefix, tmp_path):
    proto = prefix / "share" / "binfleet" / "proto"
    files = sorted(path.relative_to(proto) for path in proto.rglob("*.proto"))
    run(sys.executable, "-m", "grpc_tools.protoc", f"-I{proto}", f"--python_out={tmp_path}", *files)
    assert (tmp_path / "binfleet" / "v1" / "fleet_pb2.py").exists()


def test_the_manual_quotes_the_example():
    blocks = re.findall(r"```(?:cpp|cmake)\n(.*?)```", (ROOT / "docs/cpp.md").read_text(), re.S)
    sources = "".join(path.read_text() for path in EXAMPLE.iterdir() if path.is_file())
    lines = "\n".join(line.strip() for line in sources.splitlines())
    assert blocks
    for block in blocks:
        for paragraph in textwrap.dedent(block).split("\n\n"):
            assert "\n".join(line.strip() for line in paragraph.splitlines()) in lines
