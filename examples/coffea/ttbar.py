"""A top-pair analysis for coffea, shaped like that of the Analysis Grand Challenge.

It knows nothing of binfleet. daily_loop.py runs it.
"""

from collections.abc import Mapping
from typing import Any

import awkward as ak
import hist
import numpy as np
from coffea import processor

LUMINOSITY = 3378.0  # In 1/pb.
CROSS_SECTIONS = {"ttbar": 729.8, "single_top_s": 3.3, "single_top_t": 234.8, "single_top_tW": 75.8}
CROSS_SECTIONS["wjets"] = 61_457.0  # All in pb.
TTBAR_MODELS = ("scaledown", "scaleup", "ME_var", "PS_var")
JET_ENERGY_SCALES = {"nominal": 1.0, "jes_up": 1.03, "jes_down": 0.97}
BTAG_WEIGHTS = {"btag_up": 1.04, "btag_down": 0.96}  # For each tagged jet.

OBSERVABLES = {
    "ht": hist.axis.Regular(25, 0, 500, name="ht", label="$H_T$ [GeV]"),
    "mass": hist.axis.Regular(25, 0, 500, name="mass", label="$m_{jj}$ [GeV]"),
    "met": hist.axis.Regular(20, 0, 200, name="met", label="Missing $p_T$ [GeV]"),
}


def fileset(path: str) -> dict[str, Any]:
    """Nine datasets. One file stands in for all of their files."""
    samples = [(process, "nominal") for process in CROSS_SECTIONS]
    samples += [("ttbar", model) for model in TTBAR_MODELS]
    return {
        f"{process}__{variation}": {
            "files": {path: "Events"},
            "metadata": {"process": process, "variation": variation, "generated": 1_000_000},
        }
        for process, variation in samples
    }


def template(observable: str) -> hist.Hist[Any]:
    return hist.Hist(
        OBSERVABLES[observable],
        hist.axis.StrCategory([], name="process", growth=True),
        hist.axis.StrCategory([], name="variation", growth=True),
        storage=hist.storage.Weight(),
    )


class Ttbar(processor.ProcessorABC):
    def __init__(
        self,
        observables: tuple[str, ...] = ("ht", "mass"),
        cross_sections: Mapping[str, float] = CROSS_SECTIONS,
    ) -> None:
        self.observables = observables
        self.cross_sections = dict(cross_sections)

    def process(self, events: Any) -> dict[str, Any]:
        dataset, process, model = (events.metadata[k] for k in ("dataset", "process", "variation"))
        scale = LUMINOSITY * self.cross_sections[process] / events.metadata["generated"]
        weight = scale * np.sign(ak.to_numpy(events.genWeight).astype(float))
        one_lepton = (
            ak.sum(events.Electron.pt > 20, axis=1) + ak.sum(events.Muon.pt > 20, axis=1) == 1
        )
        histograms = {name: template(name) for name in self.observables}
        cutflow = {"all": len(events), "one lepton": int(ak.sum(one_lepton))}

        # A dataset that is itself a variation gets no others.
        for variation, factor in (JET_ENERGY_SCALES if model == "nominal" else {model: 1}).items():
            jets = events.Jet[(factor * events.Jet.pt > 20) & (abs(events.Jet.eta) < 2.4)]
            passed = ak.to_numpy(one_lepton & (ak.num(jets) >= 2))
            jets = jets[passed]
            values = {
                "ht": factor * ak.sum(jets.pt, axis=1),
                "mass": factor * (jets[:, 0] + jets[:, 1]).mass,
                "met": events.MET.pt[passed],
            }
            weights = {variation: weight[passed]}
            if variation == model:
                cutflow["two jets"] = int(passed.sum())
            if variation == "nominal":
                tags = ak.to_numpy(ak.sum(jets.btagCSVV2 > 0.5, axis=1))
                weights |= {name: weight[passed] * w**tags for name, w in BTAG_WEIGHTS.items()}
            for name, histogram in histograms.items():
                for label, w in weights.items():
                    histogram.fill(values[name], process=process, variation=label, weight=w)

        return {
            "hists": histograms,
            "cutflow": {dataset: cutflow},
            "sum of weights": {dataset: weight.sum()},
        }
