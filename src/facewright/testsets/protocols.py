"""Stores the comparisons of a test set, so that scoring needs none of the set's own files."""

from pathlib import Path
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from facewright.data.tables import read_table, write_table
from facewright.evaluation.benchmark_faces import BenchmarkFaces
from facewright.evaluation.ijb_lists import IjbProtocol
from facewright.evaluation.pair_lists import PairList
from facewright.evaluation.subsets import Subset
from facewright.testsets.labelled import LabelledSet
from facewright.testsets.listed import Protocol

_KIND, _VERSION = "test protocol", 1
_OF_PAIRS = ("people", "pairs", "same", "folds")
_OF_IJB = ("templates", "media", "people", "pairs", "same", "probes")

Arrays = dict[str, NDArray[Any]]


def taken_apart(protocol: Protocol) -> tuple[Arrays, dict[str, Any]]:
    """Give a protocol's arrays, and the rest of it as JSON can hold it."""
    if isinstance(protocol, PairList):
        groups = [(name, part.start, part.stop) for name, part in protocol.groups.items()]
        facts = {"protocol": "pairs", "photos": protocol.photos, "groups": groups}
        return {name: getattr(protocol, name) for name in _OF_PAIRS}, facts
    if isinstance(protocol, IjbProtocol):
        arrays = {name: getattr(protocol, name) for name in _OF_IJB}
        arrays |= {f"gallery/{at}": rows for at, rows in enumerate(protocol.galleries)}
        if protocol.detector_scores is not None:
            arrays["detector_scores"] = protocol.detector_scores
        return arrays, {"protocol": "ijb"}
    arrays = {"rows": protocol.rows, "identities": protocol.identities}
    for name, subset in protocol.subsets.items():
        arrays |= {f"kinds/{name}": subset.kinds, f"table/{name}": subset.table} if subset else {}
    subsets = [(name, subset and subset.group_of) for name, subset in protocol.subsets.items()]
    photos, counts = protocol.photos.to_pylist(), list(protocol.counts.items())
    return arrays, {"protocol": "fruits", "photos": photos, "subsets": subsets, "counts": counts}


def save_protocol(file: Path, protocol: Protocol) -> None:
    """Write one row, with a list for each array."""
    arrays, facts = taken_apart(protocol)
    lists = {x: pa.LargeListArray.from_arrays([0, of.size], of.ravel()) for x, of in arrays.items()}
    shapes = {name: array.shape for name, array in arrays.items()}
    write_table(file, pa.table(lists), _KIND, _VERSION, shapes=shapes, **facts)


def load_protocol(file: Path) -> Protocol:
    """Read what `save_protocol` wrote. The result names no file."""
    table, facts = read_table(file, _KIND, _VERSION)
    arrays = {
        name: table[name][0].values.to_numpy(False).reshape(shape)
        for name, shape in facts["shapes"].items()
    }
    if facts["protocol"] == "pairs":
        groups = {name: slice(start, stop) for name, start, stop in facts["groups"]}
        return PairList("", [], facts["photos"], [], **arrays, groups=groups)
    if facts["protocol"] == "ijb":
        owners = arrays["people"][arrays["templates"]]
        faces = BenchmarkFaces(pa.nulls(len(owners)), owners)
        galleries = [rows for name, rows in arrays.items() if name.startswith("gallery/")]
        lists = {name: arrays[name] for name in _OF_IJB}
        scores = arrays.get("detector_scores")
        return IjbProtocol("", [], faces, scores, **lists, galleries=galleries)
    subsets: dict[str, Subset | None] = {}
    for name, group_of in facts["subsets"]:
        kinds = arrays.get(f"kinds/{name}")
        subsets[name] = None if kinds is None else Subset(kinds, arrays[f"table/{name}"], group_of)
    photos = pa.chunked_array([facts["photos"]], pa.string())
    return LabelledSet(arrays["rows"], arrays["identities"], photos, subsets, dict(facts["counts"]))
