"""A file with those branches of NanoAOD that examples/coffea and the manual read."""

import awkward as ak
import numpy as np
import uproot


def write_nanoaod(path, events=200, seed=0):
    random = np.random.default_rng(seed)

    def particles(mean_count, **more):
        counts = random.poisson(mean_count, events)
        ranges = {"pt": (10, 150), "eta": (-2.6, 2.6), "phi": (-3, 3), "mass": (0, 10)} | more
        fields = {f: random.uniform(*r, counts.sum()).astype("f4") for f, r in ranges.items()}
        return ak.unflatten(ak.zip(fields), counts)

    columns = {
        "run": np.ones(events, "u4"),
        "luminosityBlock": np.ones(events, "u4"),
        "event": np.arange(events, dtype="u8"),
        "genWeight": random.choice([225.0, -225.0], events, p=[0.8, 0.2]).astype("f4"),
        "MET_pt": random.exponential(50, events).astype("f4"),
        "MET_phi": random.uniform(-3, 3, events).astype("f4"),
        "Jet": particles(3, btagCSVV2=(0, 1)),
        "Muon": particles(0.5, charge=(1, 1)),
        "Electron": particles(0.5, charge=(1, 1)),
    }
    with uproot.recreate(path) as file:
        types = {name: ak.type(column).content for name, column in columns.items()}
        file.mktree("Events", types).extend(columns)
