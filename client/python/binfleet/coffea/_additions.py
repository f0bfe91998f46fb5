"""Finds the outputs that an edit has added to a processor, and that older chunks lack.

Chunks may differ in their outputs without any edit, as when a sum of weights is keyed by its
dataset or its process, so those differences are passed over.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from binfleet.coffea._output import Path, is_mapping


class Version(NamedTuple):
    """The chunks that one version of a processor has returned."""

    datasets: set[str]
    paths: dict[Path, str]  # With their kinds.


def added_paths(versions: Sequence[Version]) -> Iterator[Path]:
    """Takes the oldest first. The paths of dictionaries are left out."""
    for position, version in enumerate(versions[1:], 1):
        earlier = {path: kind for old in versions[:position] for path, kind in old.paths.items()}
        own_datasets = version.datasets.difference(*(old.datasets for old in versions[:position]))
        # Where the earlier chunks have keys that these lack, a new key only stands in their place.
        keyed = {
            (p[:-1], is_mapping(kind)) for p, kind in earlier.items() if p not in version.paths
        }
        for path, kind in version.paths.items():
            if is_mapping(kind) or path in earlier:
                continue
            if any(dataset in str(key) for key in path for dataset in own_datasets):
                continue
            new = next(path[:size] for size in range(len(path) + 1) if path[:size] not in earlier)
            if (new[:-1], new != path) not in keyed:
                yield path
