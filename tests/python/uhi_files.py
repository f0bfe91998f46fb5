"""Writes files with uhi.io, and so without binfleet."""

import json
import zipfile
from pathlib import Path

import h5py
import uhi.io.hdf5
import uhi.io.json
import uhi.io.zip


def write_uhi(path, histograms):
    if path.endswith(".json"):
        Path(path).write_text(json.dumps(histograms, default=uhi.io.json.default))
    elif path.endswith(".zip"):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
            for name, histogram in histograms.items():
                uhi.io.zip.write(file, name, histogram)
    else:
        with h5py.File(path, "w") as file:
            for name, histogram in histograms.items():
                uhi.io.hdf5.write(file.create_group(name), histogram)
    return path
