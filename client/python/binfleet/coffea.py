"""Keys for the chunks of a coffea processor."""

from typing import Any

from binfleet import _task_names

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
    path, uuid = str(metadata["filename"]), metadata["fileuuid"]
    if uuid and path.endswith(".root"):
        file = _task_names.root_file_name(path, uuid)
    else:  # For Parquet, coffea makes up a UUID from the way the path is spelt.
        file = _task_names.location(path)
    name = _task_names.task_name(key, str(metadata["dataset"]), file, str(metadata["treename"]))
    return name, int(metadata["entrystart"]), int(metadata["entrystop"])
