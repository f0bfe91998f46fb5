"""A coffea processor that fills jets under 102 PDF weights, with plain hist and with binfleet.

    python examples/coffea/ttbar.py NANOAOD.root

It runs both on a local Dask cluster, and fails unless they agree. With --address it fills a fleet
that is running, where a second run changes nothing, and one with other weights is refused.
"""

import argparse
from typing import Any

import awkward as ak
import hist
import numpy as np
from coffea import processor
from coffea.nanoevents import NanoAODSchema
from distributed import Client

import binfleet
from binfleet.coffea import chunk_key

PDFS = [f"pdf{member}" for member in range(102)]


def templates() -> dict[str, hist.Hist[Any]]:
    dataset = hist.axis.StrCategory([], name="dataset", growth=True)
    return {
        "njets": hist.Hist(dataset, hist.axis.Integer(0, 10, name="n"), storage="weight"),
        "jets": hist.Hist(
            dataset,
            hist.axis.StrCategory(PDFS, name="pdf"),
            hist.axis.Regular(25, 25, 275, name="pt", label="Jet pT [GeV]"),
            hist.axis.Regular(6, -2.4, 2.4, name="eta"),
            storage="weight",
        ),
    }


def select(events: Any) -> tuple[Any, Any, Any]:
    """The number of good jets in each event, all those jets, and their (jets, 102) weights."""
    jets = events.Jet[(events.Jet.pt > 25) & (abs(events.Jet.eta) < 2.4)]
    counts = ak.to_numpy(ak.num(jets))
    weights = ak.to_numpy(events.genWeight * events.LHEPdfWeight)
    return counts, ak.flatten(jets), np.repeat(weights, counts, axis=0)


class WithHist(processor.ProcessorABC):
    def process(self, events: Any) -> dict[str, Any]:
        dataset = events.metadata["dataset"]
        counts, jets, weights = select(events)
        out = templates()
        out["njets"].fill(dataset=dataset, n=counts, weight=events.genWeight)
        for pdf, weight in zip(PDFS, weights.T, strict=True):
            out["jets"].fill(dataset=dataset, pdf=pdf, pt=jets.pt, eta=jets.eta, weight=weight)
        return out


class WithBinfleet(processor.ProcessorABC):
    def __init__(self, book: binfleet.Book) -> None:
        self.book = book

    def process(self, events: Any) -> dict[str, Any]:
        dataset = events.metadata["dataset"]
        counts, jets, weights = select(events)
        with self.book.task(*chunk_key(events, "jets")) as out:
            out["njets"].fill(dataset=dataset, n=counts, weight=events.genWeight)
            pdf = binfleet.each(PDFS)
            out["jets"].fill(dataset=dataset, pdf=pdf, pt=jets.pt, eta=jets.eta, weight=weights)
        return {}


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs one coffea analysis with hist and binfleet.")
    parser.add_argument("file", help="simulated NanoAOD with 102 LHEPdfWeight values an event")
    parser.add_argument("--chunksize", type=int, default=40, help="events in a chunk")
    parser.add_argument("--address", help="HOST:PORT of a fleet; by default it starts one")
    arguments = parser.parse_args()
    fileset = {"ttbar": {"treename": "Events", "files": [arguments.file]}}

    with (
        binfleet.connect(arguments.address) if arguments.address else binfleet.local() as fleet,
        Client(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as client,
    ):
        executor = processor.DaskExecutor(client=client, status=False)
        run = processor.Runner(executor, schema=NanoAODSchema, chunksize=arguments.chunksize)
        expected = run(fileset, WithHist())

        book = fleet.book("ttbar", templates(), exist_ok=True)
        run(fileset, WithBinfleet(book))
        print(f"{len(book.tasks())} chunks counted")

        for name, reference in expected.items():
            result = book[name].to_hist()
            assert result.axes == reference.axes
            for field in ("value", "variance"):  # The sums differ only in their order.
                got, want = result.view(flow=True)[field], reference.view(flow=True)[field]
                np.testing.assert_allclose(got, want, rtol=1e-12, atol=1e-12 * abs(want).max())
            print(
                f"{name}: {result.size} cells equal hist's, sum of weights {result.sum().value:.6e}"
            )


if __name__ == "__main__":
    main()
