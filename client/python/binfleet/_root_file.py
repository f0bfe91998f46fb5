"""Writes a ROOT file in place of another only if that loses nothing."""

import hashlib
import os
import stat
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from binfleet._root_reader import walk

# In ROOT's file header. From this version on, its three offsets have eight bytes and not four.
_HEADER_BYTES = 100
_LARGE_FILE_VERSION = 1_000_000
_UUID_BYTES = 16


def write(path: Path, objects: Mapping[str, Any], force: bool) -> None:
    import uproot

    target = path.resolve()
    with tempfile.TemporaryDirectory(prefix=".binfleet-", dir=target.parent) as folder:
        partial = Path(folder, target.name)
        # Given a path, uproot would read a colon in it as a URL or an object's name.
        with partial.open("w+b") as sink, uproot.recreate(sink) as file:
            _add_objects(file, objects)
        with partial.open("r+b") as whole:
            offset, digest = _content_uuid(whole)
            whole.seek(offset)
            whole.write(digest)
            whole.flush()
            os.fsync(whole)
        if target.exists():
            old = target.stat()
            if not stat.S_ISREG(old.st_mode):
                raise FileExistsError(f"{str(path)!r} is not a regular file; choose another path")
            if not force and old.st_size > 0 and (loss := _loss(target, objects)):
                raise FileExistsError(
                    f"{str(path)!r} {loss}; choose another path, or replace it with force=True"
                )
            _copy_rights(old, partial)
        partial.replace(target)


def _add_objects(directory: Any, objects: Mapping[str, Any]) -> None:
    """uproot cannot follow a path through a directory with a colon in its name."""
    directory.update({path: one for path, one in objects.items() if "/" not in path})
    nested: dict[str, dict[str, Any]] = defaultdict(dict)
    for path, one in objects.items():
        name, slash, rest = path.partition("/")
        if slash:
            nested[name][rest] = one
    for name, inner in nested.items():
        _add_objects(directory.mkdir(name), inner)


def _content_uuid(stream: IO[bytes]) -> tuple[int, bytes]:
    """Where the header has the file's UUID, and the UUID that marks these contents as to_root's.

    It is a hash of all that follows the header, so a file that was edited since loses the mark.
    """
    stream.seek(4)
    offset = 59 if int.from_bytes(stream.read(4)) >= _LARGE_FILE_VERSION else 47
    stream.seek(_HEADER_BYTES)
    digest = hashlib.sha256(b"binfleet.to_root 1")
    while piece := stream.read(1 << 20):
        digest.update(piece)
    return offset, digest.digest()[:_UUID_BYTES]


def _axis_titles(histogram: Any) -> list[str]:
    """They tell another variable from a newer version of one, which may have other bins."""
    return [str(histogram.member(f"f{axis}axis").member("fTitle")) for axis in "XYZ"]


def _loss(path: Path, objects: Mapping[str, Any]) -> str | None:
    """Why the file must not be replaced by these objects."""
    import uproot

    with path.open("rb") as stream:
        if stream.read(4) != b"root":
            return "is not a ROOT file"
        offset, digest = _content_uuid(stream)
        stream.seek(offset)
        if stream.read(_UUID_BYTES) != digest:
            return "was not written by to_root, or has been changed since"
        stream.seek(0)
        with uproot.open(stream) as file:
            lost = [
                name
                for name, key in walk(file)
                if name not in objects or _axis_titles(key.get()) != _axis_titles(objects[name])
            ]
    return f"has {len(lost)} histograms that would be lost, such as {lost[0]!r}" if lost else None


def _copy_rights(old: os.stat_result, new: Path) -> None:
    mode = stat.S_IMODE(old.st_mode)
    try:
        os.chown(new, -1, old.st_gid)
    except PermissionError:
        mode &= ~stat.S_IRWXG  # The permissions were meant for another group.
    new.chmod(mode)
