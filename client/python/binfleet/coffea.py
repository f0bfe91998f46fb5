"""Keys for the chunks of a coffea processor."""

import hashlib
from typing import Any
from uuid import UUID

from binfleet._file_identity import NIL_UUID, InputFile, content_id_at, task_name
from binfleet._ledger import DerivedName

__all__ = ["chunk_key"]


def chunk_key(events: Any, key: str) -> tuple[str, int, int]:
    """The name, start and stop of the task for one chunk: `book.task(*chunk_key(events, "jets"))`.

    `events` is what coffea's Runner hands to `process`. `key` tells this task from others that
    fill the same book from the same chunk; the dataset, the file and the tree are added to it.
    """
    metadata = getattr(events, "metadata", None) or {}
    needed = ("dataset", "filename", "fileuuid", "treename", "entrystart", "entrystop")
    if absent := [field for field in needed if field not in metadata]:
        raise ValueError(
            f"events.metadata lacks {', '.join(absent)}; chunk_key needs the events that"
            " coffea.processor.Runner passes to a processor"
        )
    dataset, path, uuid, tree = (str(metadata[field] or "") for field in needed[:4])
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
    return name, int(metadata["entrystart"]), int(metadata["entrystop"])
