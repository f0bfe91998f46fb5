"""The tarball and the wheel of `./dev package`. bare_root.sh tries them on a bare system."""

import os
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

# All that a package may take from the host. Wheels also take the C++ runtime and zlib.
GLIBC = r"ld-linux.*|lib(c|dl|m|mvec|pthread|resolv|rt|util)\.so.*"
MANYLINUX = GLIBC + r"|lib(gcc_s|stdc\+\+|z)\.so.*"


def run(*command, **environment):
    environment["PATH"] = os.defpath
    return subprocess.check_output(command, cwd="/", env=environment, text=True)


def taken_from_host(binary, folder):
    paths = [Path(path).resolve() for path in re.findall(r"=> (.*) \(0x", run("ldd", binary))]
    assert paths
    return [path.name for path in paths if not path.is_relative_to(folder)]


@pytest.fixture(scope="module")
def dist():
    if not os.environ.get("BINFLEET_DIST_DIR"):
        pytest.skip("BINFLEET_DIST_DIR is not set")
    return Path(os.environ["BINFLEET_DIST_DIR"]).resolve()


@pytest.fixture(scope="module")
def unpacked(dist, tmp_path_factory):
    folder = tmp_path_factory.mktemp("any folder")
    (tarball,) = dist.glob("*.tar.gz")
    run("tar", "-C", folder, "-xf", tarball)
    (top,) = folder.iterdir()
    return top


@pytest.fixture(scope="module")
def environment(dist, tmp_path_factory):
    """A virtual environment with the wheel, which borrows this one's dependencies."""
    folder = tmp_path_factory.mktemp("venv")
    venv.create(folder, symlinks=True)
    (wheel,) = dist.glob("*.whl")
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
    run(*pip, "install", "--no-index", "--no-deps", "--no-cache-dir", wheel)
    (site,) = folder.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder


def test_the_tarball_runs_the_demo_from_a_link_and_beside_foreign_libraries(unpacked, tmp_path):
    for library in (unpacked / "lib").iterdir():
        (tmp_path / library.name).write_text("another stack's build")
    (tmp_path / "binfleet").symlink_to(unpacked / "bin" / "binfleet")
    output = run(tmp_path / "binfleet", "demo", LD_LIBRARY_PATH=str(tmp_path))
    assert "4,000,000 entries" in output


@pytest.mark.parametrize("program", ["binfleet", "binfleetd"])
def test_the_tarball_takes_only_glibc_from_the_host(unpacked, program):
    for name in taken_from_host(unpacked / "bin" / program, unpacked):
        assert re.fullmatch(GLIBC, name)


def test_the_wheel_runs_the_demo(environment):
    assert "4,000,000 entries" in run(environment / "bin" / "binfleet", "demo")


@pytest.mark.parametrize("pattern", ["bin/binfleet", "bin/binfleetd", "_core.*.so"])
def test_the_wheel_takes_only_what_manylinux_allows_from_the_host(environment, pattern):
    (binary,) = environment.glob(f"lib/*/site-packages/binfleet/{pattern}")
    for name in taken_from_host(binary, environment):
        assert re.fullmatch(MANYLINUX, name)


@pytest.mark.parametrize("imports", ["binfleet, grpc, h5py", "grpc, h5py, binfleet"])
def test_the_wheel_works_beside_other_copies_of_its_libraries(environment, imports, tmp_path):
    program = f"""
import sys, hist, {imports}
assert binfleet.__file__.startswith(sys.prefix)
with binfleet.local(workers=1) as fleet, grpc.insecure_channel(fleet.address) as channel:
    grpc.channel_ready_future(channel).result(60)
    book = fleet.book("b", dict(h=hist.Hist.new.Reg(2, 0, 2, name="x").Double()))
    book["h"].fill(x=[0.5, 1.5, 1.5])
    book.snapshot(sys.argv[1])
print(h5py.File(sys.argv[1])["h/storage/values"][:].tolist())
"""
    output = run(environment / "bin" / "python", "-c", program, tmp_path / "b.h5")
    assert output == "[0.0, 1.0, 2.0, 0.0]\n"


def test_both_carry_the_licences_of_their_libraries(unpacked, environment):
    assert list(unpacked.glob("share/doc/binfleet/licences/libgrpc*"))
    assert list(environment.glob("lib/*/site-packages/*.dist-info/licenses/bundled/libgrpc*"))
