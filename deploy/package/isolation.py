"""Keeps the wheel's libraries apart from other copies in the same process.

`auditwheel repair` renames only the files, and never bundles libstdc++, of which conda-forge's
libraries need a later one than Enterprise Linux has. But the loader binds symbols by name: to any
library that was loaded globally, as PyTorch and ROOT load theirs, and for C++'s unique symbols to
any library at all. So the symbols get names of their own too.
"""

import io
import platform
import re
import subprocess
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerDefSection, GNUVerNeedSection
from elftools.elf.hash import ELFHashTable

# auditwheel takes these for demands on the host, whichever library defines them.
HOST_VERSIONS = re.compile("(CXXABI|GCC|GLIBCXX|ZLIB)_.*")
UNWINDER = "libgcc_s.so.1"


def tool(name: str) -> str:
    return f"{platform.machine()}-conda-linux-gnu-{name}"


def _symbols(binary: Path) -> Iterable[tuple[str, str, str]]:
    """The name, version and nm's letter of each dynamic symbol."""
    listing = subprocess.check_output([tool("nm"), "-D", "-P", binary], text=True)
    for line in listing.splitlines():
        symbol, kind, *_ = line.split()
        name, _, version = symbol.partition("@")
        yield name, version, kind


def _lower_version_names(binary: Path, libraries: Collection[str]) -> None:
    """Turns GLIBCXX_3.4 into glibcxx_3.4, if `binary` defines it or takes it from `libraries`."""
    image = bytearray(binary.read_bytes())
    elf = ELFFile(io.BytesIO(image))

    def rename(name: str, name_at: int, hash_at: int) -> None:
        if HOST_VERSIONS.fullmatch(name):
            new = name.lower().encode()
            image[name_at : name_at + len(new)] = new
            image[hash_at : hash_at + 4] = ELFHashTable.elf_hash(new).to_bytes(4, "little")

    for section in elf.iter_sections():
        if not isinstance(section, GNUVerDefSection | GNUVerNeedSection):
            continue
        strings, entry_at = section.stringtable["sh_offset"], section["sh_offset"]
        for entry, versions in section.iter_versions():
            if isinstance(section, GNUVerDefSection):
                version = next(versions)  # The others are its parents.
                rename(version.name, strings + version["vda_name"], entry_at + 8)  # vd_hash
                entry_at += entry["vd_next"]
            else:
                version_at = entry_at + entry["vn_aux"]
                for version in versions:
                    if entry.name in libraries:
                        rename(version.name, strings + version["vna_name"], version_at)  # vna_hash
                    version_at += version["vna_next"]
                entry_at += entry["vn_next"]
    binary.write_bytes(image)


def _private_name(library: str) -> str:
    return library.replace(".so", "-binfleet.so", 1)


def _rebind(binary: Path, libraries: Collection[str], symbols: Iterable[str]) -> None:
    """Makes `binary` use the private names of these libraries and symbols."""
    _lower_version_names(binary, libraries)
    with tempfile.NamedTemporaryFile("w") as table:
        table.writelines(f"{name} {name}.binfleet\n" for name in sorted(symbols))
        table.flush()
        subprocess.check_call(["patchelf", "--rename-dynamic-symbols", table.name, binary])
    flags = [word for name in libraries for word in ("--replace-needed", name, _private_name(name))]
    subprocess.check_call(["patchelf", *flags, binary])


def isolate(folder: Path, users: list[Path]) -> None:
    """Renames the libraries in `folder` and their symbols, there and in the binaries `users`."""
    libraries = sorted(folder.iterdir())
    symbols = {binary: list(_symbols(binary)) for binary in libraries + users}
    # One library may have its own version of a function that another takes from glibc.
    of_glibc = {
        name for listed in symbols.values() for name, version, _ in listed if "GLIBC_" in version
    }
    # U, v and w are undefined, and A is the name of a version.
    exports = {
        path.name: {name for name, _, kind in symbols[path] if kind not in "UvwA"} - of_glibc
        for path in libraries
    }

    for binary, listed in symbols.items():
        private = dict(exports)
        # glibc ends a thread with the host's unwinder, and no other may take part. The bundled copy
        # is for the libraries that want only its arithmetic, some of which the host's lacks.
        if any(name.startswith("_Unwind_") and kind == "U" for name, _, kind in listed):
            del private[UNWINDER]
        names = {name for name, _, _ in listed}
        _rebind(binary, private, {name for defined in private.values() for name in names & defined})
    for library in libraries:
        subprocess.check_call(["patchelf", "--set-soname", _private_name(library.name), library])
        library.rename(folder / _private_name(library.name))
