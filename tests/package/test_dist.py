"""The tarball and the wheel of `./dev package`. bare_root.sh tries them on a bare system."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from collections import Counter
from pathlib import Path

import pytest

# What `./dev package` built them with.
WORK = Path(__file__).parents[2] / "build" / "package"
TOOLCHAIN = WORK / "toolchain"

# All that a package may take from the host. The wheel also takes the unwinder.
GLIBC = r"ld-linux.*|lib(c|dl|m|mvec|pthread|resolv|rt|util)\.so.*"
GLIBC_AND_UNWINDER = GLIBC + r"|libgcc_s\.so.*"
WHEEL_BINARIES = ["bin/binfleet", "bin/binfleetd", "_core.abi3.so", "_core.cpython-311-*.so"]
EVERY_GPU = "75-real;80-real;90-real;100-real;120-real;120-virtual"


def run(*command, **environment):
    environment["PATH"] = os.defpath
    return subprocess.check_output(command, cwd="/", env=environment, text=True)


def taken_from_host(binary, folder):
    paths = [Path(path).resolve() for path in re.findall(r"=> (.*) \(0x", run("ldd", binary))]
    assert paths
    return [path.name for path in paths if not path.is_relative_to(folder)]


def on_glibc_2_28(folders, *command, **environment):
    """Runs a command where there is nothing but `folders` and AlmaLinux 8's system libraries."""
    probe = ["bwrap", "--unshare-user", "--ro-bind", "/", "/", "true"]
    if not shutil.which("bwrap") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("bubblewrap is not installed, or cannot make containers here")
    (glibc,) = TOOLCHAIN.glob("*/sysroot/lib64")
    container = ["bwrap", "--unshare-user", "--die-with-parent", "--ro-bind", glibc, "/lib64"]
    container += ["--ro-bind", WORK / "gcc8" / "lib", "/usr/lib64"]
    container += ["--dev", "/dev", "--ro-bind", "/proc", "/proc", "--tmpfs", "/tmp"]
    for folder in folders:
        container += ["--ro-bind", folder, folder]
    return run(*container, *command, **environment)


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


@pytest.fixture(scope="module")
def site(environment):
    (folder,) = environment.glob("lib/*/site-packages")
    return folder


def test_the_tarball_runs_on_glibc_2_28(unpacked):
    assert "4,000,000 entries" in on_glibc_2_28([unpacked], unpacked / "bin" / "binfleet", "demo")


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


@pytest.mark.parametrize("pattern", WHEEL_BINARIES)
def test_the_wheel_takes_only_glibc_and_the_unwinder_from_the_host(site, pattern):
    (binary,) = site.glob(f"binfleet/{pattern}")
    for name in taken_from_host(binary, site):
        assert re.fullmatch(GLIBC_AND_UNWINDER, name)


def test_auditwheel_agrees_with_the_tag(dist):
    (wheel,) = dist.glob("*-cp311-abi3-manylinux_2_28_*.whl")
    report = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).split())
    assert int(re.search(r'following platform tag: "manylinux_2_(\d+)_', report)[1]) <= 28


@pytest.mark.parametrize(
    ("python", "module"), [("python3.11", "_core.cpython-311"), ("toolchain", "_core.abi3")]
)
def test_the_wheel_runs_on_glibc_2_28(site, python, module, tmp_path):
    for name in "binfleet", "binfleet.libs":  # Without the dependencies, which are for our Python.
        (tmp_path / name).symlink_to(site / name)
    program = f"""
import os, hist, binfleet
assert os.confstr("CS_GNU_LIBC_VERSION") == "glibc 2.28"
assert "{module}" in binfleet._core.__file__
with binfleet.local(workers=2, data_dir="/tmp/books") as fleet:
    book = fleet.book("b", dict(h=hist.Hist.new.Reg(2, 0, 2, name="x").Double()))
    book["h"].fill(x=[0.5, 1.5, 1.5])
    book.snapshot("/tmp/b.h5")
    try:
        fleet["absent"]
    except KeyError:
        print(binfleet.load("/tmp/b.h5")["h"].values().tolist())
"""
    command = [WORK / python / "bin" / "python", "-c", program]
    # Conda's Python would bring a later C++ runtime.
    paths = {
        "PYTHONPATH": str(tmp_path),
        "LD_PRELOAD": "/usr/lib64/libstdc++.so.6 /usr/lib64/libgcc_s.so.1",
    }
    assert on_glibc_2_28([WORK, site, tmp_path], *command, **paths) == "[1.0, 2.0]\n"


@pytest.mark.parametrize("pattern", WHEEL_BINARIES)
def test_the_wheel_has_code_for_each_gpu(site, pattern):
    if not (TOOLCHAIN / "bin" / "nvcc").exists():
        pytest.skip("the packages have no CUDA")
    (binary,) = site.glob(f"binfleet/{pattern}")
    listing = run(TOOLCHAIN / "bin" / "cuobjdump", "--list-elf", "--list-ptx", binary)
    kinds = {"cubin": "real", "ptx": "virtual"}
    found = Counter(f"{gpu}-{kinds[kind]}" for gpu, kind in re.findall(r"sm_(\d+)\.(\w+)", listing))
    wanted = os.environ.get("BINFLEET_PACKAGE_GPUS") or EVERY_GPU
    assert set(found) == set(wanted.split(";"))
    assert len(set(found.values())) == 1, "some source was compiled for fewer GPUs"


def test_the_module_binds_only_to_its_own_libraries(site):
    """Even where other copies of them, down to the C++ runtime, were loaded globally."""
    program = """
import ctypes, os, sys
for library in sys.argv[1:]:
    ctypes.CDLL(library, os.RTLD_GLOBAL)
import binfleet
"""
    names = "libstdc++.so.6", "libgrpc++.so", "libhdf5.so", "libssl.so"
    done = subprocess.run(
        [site.parents[2] / "bin/python", "-c", program, *(TOOLCHAIN / "lib" / n for n in names)],
        env={"LD_DEBUG": "bindings", "LD_BIND_NOW": "1"},
        cwd="/",
        check=True,
        capture_output=True,
        text=True,
    )
    bindings = set(re.findall(r"binding file (.*) \[0\] to (.*) \[0\]", done.stderr))
    ours = f"{site}/binfleet"
    crossing = {(a, b) for a, b in bindings if a.startswith(ours) != b.startswith(ours)}
    assert crossing
    for user, definer in crossing:
        # Python looks up the module's entry point, and the module calls Python.
        allowed = GLIBC_AND_UNWINDER + r"|(lib)?python.*"
        assert re.fullmatch(allowed, Path(definer).name), (user, definer)


@pytest.mark.parametrize(
    "imports", ["binfleet, grpc, h5py, pyarrow", "grpc, h5py, pyarrow, binfleet"]
)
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


def test_both_trust_the_hosts_authorities_and_no_folder_of_the_build(unpacked, site):
    for folder in unpacked / "lib", site / "binfleet.libs":
        for library in folder.iterdir():
            assert bytes(TOOLCHAIN.resolve()) not in library.read_bytes(), library
    program = """
import ctypes, os, sys
library = ctypes.CDLL(sys.argv[1])
for name in "X509_get_default_cert_file", "X509_get_default_cert_dir":
    function = library[name + sys.argv[2]]
    function.restype = ctypes.c_char_p
    print(os.path.normpath(function().decode()))
"""
    for library, suffix in (
        (unpacked / "lib/libcrypto.so.3", ""),
        (site / "binfleet.libs/libcrypto-binfleet.so.3", ".binfleet"),
    ):
        output = run(sys.executable, "-c", program, library, suffix)
        assert output.split() == ["/etc/pki/tls/cert.pem", "/etc/ssl/certs"]


def test_both_carry_the_licences_of_their_libraries(unpacked, environment):
    assert list(unpacked.glob("share/doc/binfleet/licences/libgrpc*"))
    assert list(environment.glob("lib/*/site-packages/*.dist-info/licenses/bundled/libgrpc*"))
