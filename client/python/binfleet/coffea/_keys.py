"""The keys of the tasks for coffea's chunks."""

import hashlib
import shlex
from collections.abc import Container, Iterable
from functools import cache
from typing import Any
from uuid import UUID

from binfleet import _core
from binfleet._file_identity import NIL_UUID, InputFile, content_id_at, task_name
from binfleet._ledger import DerivedName, TaskKey

# What coffea's Runner puts into events.metadata, beside the fileset's own metadata.
CHUNK_FIELDS = ("dataset", "filename", "fileuuid", "treename", "entrystart", "entrystop")


def chunk_key(events: Any, key: str) -> tuple[str, int, int]:
    """The name, start and stop of the task for one chunk: `book.task(*chunk_key(events, "jets"))`.

    `events` is what coffea's Runner hands to `process`. `key` tells this task from others that
    fill the same book from the same chunk; the dataset, the file and the tree are added to it.
    """
    metadata = getattr(events, "metadata", None) or {}
    if absent := [field for field in CHUNK_FIELDS if field not in metadata]:
        raise ValueError(
            f"events.metadata lacks {', '.join(absent)}; chunk_key needs the events that"
            " coffea.processor.Runner passes to a processor"
        )
    name = _name(key, *(str(metadata[field] or "") for field in CHUNK_FIELDS[:4]))
    return name, int(metadata["entrystart"]), int(metadata["entrystop"])


def work_item_keys(items: Iterable[Any], key: str) -> list[TaskKey]:
    name = cache(_name)  # It may have to read the file.
    keys = []
    for item in items:
        uuid = str(UUID(bytes=item.fileuuid)) if item.fileuuid else ""
        parts = (str(part or "") for part in (item.dataset, item.filename, uuid, item.treename))
        keys.append(TaskKey(name(key, *parts), int(item.entrystart), int(item.entrystop)))
    return keys


def ledger_key(chunk: TaskKey, former_names: Container[str]) -> TaskKey:
    """As the ledger has it, given its names from format 1."""
    former = getattr(chunk.name, "former", "")
    return chunk._replace(name=former if former in former_names else _core.redact_urls(chunk.name))


def is_former(name: str) -> bool:
    """Whether a chunk's name is of format 1, which has a file's base name or its path."""
    return not set(shlex.split(name)[2]).isdisjoint(":/")


def key_and_dataset(name: str) -> tuple[str, str] | None:
    """Of a task's name, if it is that of a chunk."""
    try:
        key, dataset, _, _ = shlex.split(name)
    except ValueError:
        return None
    return key, dataset


def _name(key: str, dataset: str, path: str, uuid: str, tree: str) -> DerivedName:
    file = InputFile.at(path)
    # For Parquet, coffea makes up a UUID from the way the path is spelt.
    made_up = str(UUID(bytes=hashlib.md5(path.encode(), usedforsecurity=False).digest()))
    identity = file.read(content_id_at) if uuid in ("", NIL_UUID, made_up) else uuid
    former = f"{file.base_name}:{uuid}" if uuid and path.endswith(".root") else file.url
    name = DerivedName(task_name(key, dataset, identity, tree))
    name.location = file.location(key, dataset, tree)
    name.former = task_name(key, dataset, former, tree)
    # A copy that was then edited keeps its UUID, so under another base name it has to be compared.
    name.variant = file.base_name if identity == uuid else ""
    return name
