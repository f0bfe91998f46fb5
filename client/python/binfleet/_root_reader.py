"""ROOT's histograms and profiles as hist's, from the sums that ROOT stores."""

import logging
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from binfleet._errors import NotFoundError
from binfleet._root_cast import as_booked
from binfleet._root_objects import CAN_EXTEND
from binfleet._spec import Spec

_HISTOGRAM_CLASS = re.compile(r"TH(?P<h>[123])[CSILFD]|TProfile((?P<p>[23])D)?")
_MAX_LISTED = 50

# A merge converts each file twice, and one report is enough.
_converted: set[tuple[str, int]] = set()


def is_root(path: str) -> bool:
    if not Path(path).is_file():  # Probing a pipe would consume its bytes.
        return False
    with Path(path).open("rb") as file:
        return file.read(5) == b"root\0"


def walk(directory: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The path and the key of the latest cycle of each object, in all directories."""
    latest: dict[str, Any] = {}
    for key in directory._keys:  # uproot cannot look up a name that has a "/", or ends in ";1".
        if key.fName not in latest or abs(key.fCycle) > abs(latest[key.fName].fCycle):
            latest[key.fName] = key
    for name, key in latest.items():
        if key.fClassName in ("TDirectory", "TDirectoryFile"):
            yield from walk(key.get(), f"{prefix}{name}/")
        else:
            yield prefix + name, key


def read(
    path: str,
    names: Sequence[str] | None = None,
    *,
    report: bool = True,
    booked: Mapping[str, Spec] | None = None,
) -> Iterator[tuple[str, Any]]:
    """Gives these histograms one by one. Without names it gives all, and reports the rest.

    Those that `booked` has get its axes and storage.
    """
    import uproot

    with Path(path).open("rb") as stream, uproot.open(stream, object_cache=None) as file:
        objects: dict[str, Any] = {}
        for name, key in walk(file):
            if objects.setdefault(name, key) is not key:
                raise ValueError(f"two of its objects have the path {name!r}")
        keys = {n: key for n, key in objects.items() if _HISTOGRAM_CLASS.fullmatch(key.fClassName)}
        others = [
            f"{name!r} ({key.fClassName})" for name, key in objects.items() if name not in keys
        ]
        if not keys:
            raise ValueError(
                "it holds no histograms" + (f", only {_listed(others)}" if others else "")
            )
        if report and names is None and others:
            logging.getLogger("binfleet").warning(
                "%r: passed over what is no histogram or profile: %s", path, _listed(others)
            )
        for name in names or ():
            if name not in keys:
                raise NotFoundError(
                    f"it has no histogram {name!r}; it has {_listed([*map(repr, keys)])}"
                )
        for name in keys if names is None else names:
            try:
                found = _to_hist(keys[name].get(), keys[name].fClassName)
                yield name, as_booked(found, booked[name]) if booked and name in booked else found
            except ValueError as error:
                raise ValueError(f"histogram {name!r}: {error}") from error


def convert(path: str, output: str, booked: Mapping[str, Spec] | None = None) -> None:
    """Writes the histograms of a ROOT file as zipped UHI."""
    import uhi.io.zip

    version = path, Path(path).stat().st_mtime_ns
    report = version not in _converted
    _converted.add(version)
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, histogram in read(path, report=report, booked=booked):
            with np.errstate(divide="ignore", invalid="ignore"):  # A bin with one sample, or none.
                document = histogram._to_uhi_()
            if not histogram._variance_known:  # hist leaves this out.
                document.setdefault("metadata", {})["_variance_known"] = False
            uhi.io.zip.write(archive, name, document)


def _listed(items: list[str]) -> str:
    more = len(items) - _MAX_LISTED
    return ", ".join(items[:_MAX_LISTED]) + (f" and {more} more" if more > 0 else "")


def _to_hist(stored: Any, class_name: str) -> Any:
    import hist

    match = _HISTOGRAM_CLASS.fullmatch(class_name)
    assert match
    root_axes = [stored.member(f"f{x}axis") for x in "XYZ"[: int(match["h"] or match["p"] or 1)]]
    sums = _sums(stored, [axis.member("fNbins") + 2 for axis in root_axes], not match["h"])
    axes = []
    for position, root_axis in enumerate(root_axes):
        axis, along = _to_axis(root_axis, "xyz"[position] + "axis", np.moveaxis(sums, position, 0))
        sums = np.moveaxis(along, 0, position)
        axes.append(axis)
    storage: Any = hist.storage.Weight() if match["h"] else hist.storage.WeightedMean()
    result = hist.Hist(*axes, storage=storage, label=str(stored.member("fTitle")) or None)
    view = np.asarray(result.view(flow=True))
    fields = list(np.moveaxis(sums, -1, 0))
    if not match["h"]:
        fields[2:] = _mean_and_deltas(fields[0], fields[2], fields[3])
    for name, field in zip(view.dtype.names or (), fields, strict=True):
        view[name] = field
    return result


def _sums(stored: Any, shape: list[int], profile: bool) -> NDArray[np.float64]:
    """Along a last axis: Σw and Σw², and for a profile Σwy and Σwy²."""
    import uproot

    def member(name: str) -> NDArray[np.float64]:
        found = stored.member(name, none_if_missing=True)
        return np.asarray([] if found is None else found, np.float64)

    if (member("fBuffer")[:1] > 0).any():
        raise ValueError("it has entries that are not binned; call BufferEmpty before Write")
    contents = np.asarray(stored.base(uproot.models.TArray.Model_TArray)[0], np.float64)
    w = member("fBinEntries") if profile else contents
    # ROOT keeps the squares once there are weights. Until then they equal the counts.
    w2 = member("fBinSumw2" if profile else "fSumw2")
    fields = [w, w2 if w2.size else np.abs(w)]
    if profile:
        fields += contents, member("fSumw2")
    return np.stack([field.reshape(shape, order="F") for field in fields], axis=-1)


def _mean_and_deltas(w: Any, wy: Any, wy2: Any) -> list[NDArray[np.float64]]:
    with np.errstate(invalid="ignore"):
        mean = np.divide(wy, w, out=np.zeros_like(wy), where=w != 0)
        deltas = wy2 - wy * mean
    # Equal samples leave only rounding, which may be negative.
    rounding = np.abs(deltas) < 64 * np.finfo(float).eps * np.abs(wy2)
    return [mean, np.where(rounding | (w == 0), 0, deltas)]


def _to_axis(stored: Any, name: str, sums: NDArray[np.float64]) -> tuple[Any, NDArray[np.float64]]:
    """Also returns `sums`, whose first axis this is, with the bins that hist's axis has."""
    import hist

    names: dict[str, Any] = {"name": name, "label": str(stored.member("fTitle"))}
    labels = _labels(stored)
    if labels and not sums[len(labels) + 1 : -1].any():
        # Categories have no underflow. Like overflow, it holds entries with none of the labels.
        inner, rest = sums[1 : len(labels) + 1], sums[:1] + sums[-1:]
        if (stored.member("fBits2", none_if_missing=True) or 0) & CAN_EXTEND and not rest.any():
            return hist.axis.StrCategory(labels, growth=True, **names), inner
        return hist.axis.StrCategory(labels, **names), np.concatenate([inner, rest])
    edges = np.asarray(stored.member("fXbins"), np.float64)
    if edges.size:
        return hist.axis.Variable(edges, **names), sums
    bins, start, stop = (stored.member(one) for one in ("fNbins", "fXmin", "fXmax"))
    return hist.axis.Regular(bins, start, stop, **names), sums


def _labels(axis: Any) -> list[str]:
    """Empty unless they are distinct, and those of the first bins. Each knows its bin's number."""
    stored = list(axis.member("fLabels", none_if_missing=True) or ())
    by_bin = {label.member("@fUniqueID"): str(label) for label in stored}
    if by_bin.keys() == {0}:  # Older versions of uproot write them in order, without numbers.
        by_bin = dict(enumerate(map(str, stored), 1))
    labels = [by_bin.get(number) for number in range(1, len(stored) + 1)]
    distinct = [label for label in dict.fromkeys(labels) if label is not None]
    return distinct if len(distinct) == len(stored) <= axis.member("fNbins") else []
