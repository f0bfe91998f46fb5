"""Runs a graph on whichever scheduler Dask would pick, with a progress bar."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import dask.threaded
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.optimization import cull
from dask.typing import Key
from distributed import Client, as_completed
from tqdm.auto import tqdm

Graph = Mapping[Key, Any]


def compute(
    graph: Graph, keys: list[Key], *, retries: int, label: str | None, done: int = 0
) -> list[Any]:
    """The results of `keys`. The bar starts at `done`; without a label there is none."""
    if not keys:
        return []
    graph, _ = cull(graph, keys)
    get = get_scheduler() or dask.threaded.get
    client = getattr(get, "__self__", None)
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    with tqdm(
        desc=repr(label)[1:-1],  # Terminal escapes stay text.
        total=done + len(keys),
        initial=done,
        unit="chunk",
        disable=label is None or not watched,
    ) as bar:
        if isinstance(client, Client):
            return _on_cluster(client, graph, keys, retries, bar.update)
        wanted = set(keys)
        with Callback(posttask=lambda key, *_: bar.update(key in wanted)):
            return list(get(graph, keys))


def _on_cluster(
    client: Client, graph: Graph, keys: list[Key], retries: int, advance: Callable[[], object]
) -> list[Any]:
    """Lets every task end before it raises, so that one bad chunk does not stop the others."""
    futures = client.get(graph, keys, sync=False, retries=retries)
    try:
        for _ in as_completed(futures, loop=client.loop):
            advance()
        return list(client.gather(futures))
    finally:
        client.cancel(futures)  # A traceback would keep them running after Ctrl-C.
