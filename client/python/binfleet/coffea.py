"""Keys for the chunks of a coffea processor."""

from typing import Any

from binfleet._task_names import location, root_file_name, task_name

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
    # For Parquet, coffea makes up a UUID from the way the path is spelt.
    file = root_file_name(path, uuid) if uuid and path.endswith(".root") else location(path)
    name = task_name(key, str(metadata["dataset"]), file, str(metadata["treename"]))
    return name, int(metadata["entrystart"]), int(metadata["entrystop"])
