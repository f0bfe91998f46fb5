"""Runs `binfleet`, and compares what it prints with hist."""

import csv
import json
import os
import subprocess

import h5py
import hist
import numpy as np
import uhi.io
import uhi.io.hdf5
import uhi.io.json

TIMEOUT_SECONDS = 120


class Program:
    """`binfleet`, pointed at a fleet and run in a folder."""

    def __init__(self, path, address, folder):
        self.path = path
        self.folder = folder
        self.env = {**os.environ, "BINFLEET_ADDRESS": address, "COLUMNS": "80"}
        self.env.pop("BINFLEET_PYTHON", None)

    def run(self, *args, stdin=b""):
        return subprocess.run(
            [self.path, *args],
            input=stdin,
            capture_output=True,
            cwd=self.folder,
            env=self.env,
            timeout=TIMEOUT_SECONDS,
        )

    def start(self, *args, **options):
        return subprocess.Popen([self.path, *args], cwd=self.folder, env=self.env, **options)

    def __call__(self, *args, **options):
        """The output of a command that must succeed quietly."""
        done = self.run(*args, **options)
        assert (done.returncode, done.stderr.decode()) == (0, "")
        return done.stdout.decode()

    def error(self, *args, code=1, **options):
        """The message of a command that must fail."""
        done = self.run(*args, **options)
        assert done.returncode == code, done
        assert done.stderr.startswith(b"binfleet: ")
        return done.stderr.decode()

    def json(self, *args):
        return json.loads(self(*args, "--json"))

    def read(self, path, *args):
        return to_hist(self.json("show", path, *args))

    def book(self, name, templates, *args):
        """Books hist's own serialization of {name: Hist}."""
        self.write("spec.json", json.dumps(templates, default=uhi.io.json.default))
        return self("book", name, "--spec", "spec.json", *args)

    def snapshot(self, book, suffix="json"):
        self("snapshot", book, "-o", f"snapshot.{suffix}", "--force")
        return self.load(f"snapshot.{suffix}")

    def load(self, name):
        """A file as {name: UHI}, read without binfleet."""
        if name.endswith(".json"):
            return json.loads((self.folder / name).read_text())
        with h5py.File(self.folder / name) as file:
            return {key: uhi.io.hdf5.read(group) for key, group in file.items()}

    def save(self, name, histograms):
        """Writes {name: Hist or UHI} without binfleet."""
        if name.endswith(".json"):
            return self.write(name, json.dumps(histograms, default=uhi.io.json.default))
        with h5py.File(self.folder / name, "w") as file:
            for key, histogram in histograms.items():
                uhi.io.hdf5.write(file.create_group(key), histogram)
        return name

    def write(self, name, content):
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def write_csv(self, name, **columns):
        with (self.folder / name).open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(columns)
            writer.writerows(zip(*(np.asarray(c).tolist() for c in columns.values()), strict=True))
        return name


def without_origin(snapshot):
    """A JSON snapshot, less the name and identity of the book that it was taken of."""
    for histogram in snapshot.values():
        for key in "book", "sources":
            histogram["writer_info"]["binfleet"].pop(key, None)
    return snapshot


def to_hist(document):
    storage = uhi.io.json.object_hook(dict(document["storage"]))
    return hist.Hist(uhi.io.from_sparse(document | {"storage": storage}))


def assert_same(actual, expected, tolerance=0.0):
    """Axes, storage and every cell, flow bins included."""
    assert actual.storage_type is expected.storage_type
    for one, other in zip(actual.axes, expected.axes, strict=True):
        assert (type(one), one.name, one.traits) == (type(other), other.name, other.traits)
        assert list(one) == list(other)
    got, wanted = np.asarray(actual.view(flow=True)), np.asarray(expected.view(flow=True))
    assert got.shape == wanted.shape
    if tolerance == 0:
        assert np.array_equal(got, wanted)
        return
    # hist reloads the variance of an empty weighted mean as NaN, whoever wrote the file.
    filled = wanted[wanted.dtype.names[0]] != 0
    for field in wanted.dtype.names:
        np.testing.assert_allclose(
            got[field][filled], wanted[field][filled], rtol=tolerance, atol=tolerance
        )
    assert not got["value"][~filled].any()
