"""Packs a finished build with the libraries that it loads:  pack.py WHEELS PROGRAMS OUT

WHEELS holds a wheel for Python 3.11 and one for the stable ABI, and PROGRAMS is an installation of
the component `programs`. The libraries come from the conda environment whose Python runs this.
"""

import json
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Collection, Iterable
from pathlib import Path

import isolation

TOOLCHAIN = Path(sys.prefix)
GLIBC = r"ld-linux.*|lib(c|dl|m|mvec|pthread|resolv|rt|util)\.so.*"
WHEEL_TAG = f"cp311-abi3-manylinux_2_28_{platform.machine()}"

# Where OpenSSL looks for authorities, and so libpq with sslrootcert=system. Enterprise Linux has
# the file, and Debian and Ubuntu have the folder.
HOST_AUTHORITIES = {"ssl/cert.pem": "/etc/pki/tls/cert.pem", "ssl/certs": "/etc/ssl/certs"}


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def find_libraries(binaries: Iterable[Path]) -> set[str]:
    """The names of the libraries that `binaries` load, except glibc's, which belong to the host."""
    found: set[str] = set()
    pending = list(binaries)
    while pending:
        for name in run("patchelf", "--print-needed", pending.pop()).split():
            if name not in found and not re.fullmatch(GLIBC, name):
                found.add(name)
                pending.append(TOOLCHAIN / "lib" / name)
    return found


def without_toolchain_paths(library: bytes) -> bytes:
    """Conda writes its prefix into libraries, which load settings and plugins from below it.

    On a user's host, anybody might own that folder.
    """
    changes = {f"{TOOLCHAIN}/{ours}\0": f"{host}\0" for ours, host in HOST_AUTHORITIES.items()}
    changes[str(TOOLCHAIN)] = "/nonexistent"
    for old, new in changes.items():
        library = library.replace(old.encode(), new.encode().rjust(len(old.encode()), b"/"))
    return library


def write_empty_icu_data(library: Path) -> None:
    """ICU's tables would add 13 MB. They serve only libcurl's cookies, which are switched off."""
    source = f"const char icudt{library.suffix[1:]}_dat[64] = {{0}};"
    flags = ["-shared", "-fPIC", "-nostdlib", f"-Wl,-soname,{library.name}", "-x", "c", "-"]
    subprocess.run(
        [isolation.tool("gcc"), *flags, "-o", library], input=source.encode(), check=True
    )


def copy_libraries(names: Iterable[str], folder: Path) -> None:
    folder.mkdir()
    for name in names:
        library = folder / name
        if name.startswith("libicudata."):
            write_empty_icu_data(library)
        else:
            shutil.copyfile(TOOLCHAIN / "lib" / name, library)
        run(isolation.tool("strip"), "--strip-unneeded", library)
        library.write_bytes(without_toolchain_paths(library.read_bytes()))


def copy_licences(names: Collection[str], folder: Path) -> None:
    files = {(TOOLCHAIN / "lib" / name).resolve() for name in names}
    for path in TOOLCHAIN.glob("conda-meta/*.json"):
        record = json.loads(path.read_text())
        if files.isdisjoint(TOOLCHAIN / file for file in record["files"]):
            continue
        (folder / path.stem).mkdir(parents=True)
        (folder / path.stem / "SPDX").write_text(record["license"] + "\n")
        # Not every package has the text, and `conda clean` takes it from all.
        texts = Path(record["extracted_package_dir"], "info", "licenses")
        if texts.is_dir():
            shutil.copytree(texts, folder / path.stem, dirs_exist_ok=True)


def set_search_path(binaries: Iterable[Path], path: str) -> None:
    # RPATH, unlike RUNPATH, outranks the LD_LIBRARY_PATH that experiments' software stacks set.
    run("patchelf", "--force-rpath", "--set-rpath", path, *binaries)


def pack_tarball(installed: Path, stage: Path, out: Path) -> Path:
    name, version = run(installed / "bin" / "binfleet", "--version").split()
    root = stage / f"{name}-{version}-linux-{platform.machine()}"
    shutil.copytree(installed, root)
    programs = list(root.glob("bin/*"))
    libraries = find_libraries(programs)
    copy_libraries(libraries, root / "lib")
    copy_licences(libraries, root / "share/doc/binfleet/licences")
    set_search_path(programs, "$ORIGIN/../lib")
    set_search_path(root.glob("lib/*"), "$ORIGIN")

    tarball = out / f"{root.name}.tar.gz"
    run("tar", "-C", stage, "--owner=0", "--group=0", "--sort=name", "-czf", tarball, root.name)
    return tarball


def join_wheels(wheels: Path, stage: Path) -> Path:
    """Unpacks the wheel for the stable ABI, and adds the module that Python 3.11 will prefer."""
    (stable,) = wheels.glob("*-abi3-*.whl")
    run("wheel", "unpack", "-d", stage / "wheel", stable)
    (root,) = (stage / "wheel").iterdir()
    (older,) = wheels.glob("*-cp311-*.whl")
    with zipfile.ZipFile(older) as archive:
        (module,) = (name for name in archive.namelist() if name.endswith(".so"))
        archive.extract(module, root)
    (description,) = root.glob("*.dist-info/WHEEL")
    description.write_text(re.sub("Tag: .*", f"Tag: {WHEEL_TAG}", description.read_text()))
    return root


def pack_wheel(wheels: Path, stage: Path, out: Path) -> Path:
    root = join_wheels(wheels, stage)
    (metadata,) = root.glob("*.dist-info")
    modules, programs = list(root.glob("binfleet/*.so")), list(root.glob("binfleet/bin/*"))
    libraries = find_libraries(modules + programs)
    folder = root / "binfleet.libs"
    copy_libraries(libraries, folder)
    copy_licences(libraries, metadata / "licenses/bundled")
    isolation.isolate(folder, modules + programs)
    set_search_path(folder.iterdir(), "$ORIGIN")
    set_search_path(modules, "$ORIGIN/../binfleet.libs")
    # The second folder is where the extra `nccl` puts that library.
    set_search_path(programs, "$ORIGIN/../../binfleet.libs:$ORIGIN/../../nvidia/nccl/lib")

    for stale in out.glob(f"{metadata.stem}-*.whl"):  # One with other tags would stay beside it.
        stale.unlink()
    run("wheel", "pack", "-d", out, root)
    return out / f"{metadata.stem}-{WHEEL_TAG}.whl"


def main(wheels: Path, programs: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as stage:
        print(pack_tarball(programs, Path(stage), out))
        print(pack_wheel(wheels, Path(stage), out))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
