"""A call of a training function as JSON and a folder of files, with no names and no paths."""

import pkgutil
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_type_hints

import numpy as np
import pyarrow as pa

from facewright.config import Config
from facewright.data.faceset import CropStore, FaceSet
from facewright.data.tables import read_table, write_table

Work: TypeAlias = "partial[dict[str, float]]"
"""A training function, with every argument by keyword but `out`, `checkpoints` and `log`."""

SHARD_SUFFIX = ".arrow"
_SELECTION = "selection"


class Call(Config):
    function: Literal[
        "facewright.training.recogniser:train_recogniser",
        "facewright.deid.iirc.training:train_iirc",
        "facewright.deid.ciagan.training:train_ciagan",
    ]
    config: dict[str, Any]
    faces: list[str]
    arrays: list[str]
    files: dict[str, str]


def _link(link: Path, target: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(target.resolve())


def _pack_faces(faces: FaceSet, folder: Path) -> None:
    for shard in faces.store.root.glob(f"shards/*{SHARD_SUFFIX}"):
        _link(folder / "shards" / shard.name, shard)
    columns = {"row": faces.rows, "identity": faces.identities, "face_id": faces.column("face_id")}
    starts = faces.store.starts.tolist()
    write_table(folder / _SELECTION, pa.table(columns), _SELECTION, 1, starts=starts)


def _unpack_faces(folder: Path) -> FaceSet:
    table, facts = read_table(folder / _SELECTION, _SELECTION, 1)
    rows = table["row"].to_numpy()
    face_ids = np.zeros(rows.max(initial=0) + 1, np.int64)
    face_ids[rows] = table["face_id"].to_numpy()
    manifest = pa.table({"face_id": face_ids, "reason": pa.nulls(len(face_ids), pa.string())})
    store = CropStore(folder, np.array(facts["starts"]))
    return FaceSet(manifest, store, rows, table["identity"].to_numpy())


def pack(work: Work, folder: Path) -> Call:
    """Fill a new folder with the arguments. Shards and models are links, not copies."""
    folder.mkdir(parents=True)
    faces, arrays, files = [], [], {}
    for name, value in work.keywords.items():
        if isinstance(value, FaceSet):
            _pack_faces(value, folder / name)
            faces.append(name)
        elif isinstance(value, np.ndarray):
            np.save(folder / f"{name}.npy", value)
            arrays.append(name)
        elif isinstance(value, Path):
            files[name] = f"{name}{value.suffix}"
            _link(folder / files[name], value)
        elif name != "config" and value is not None:
            raise TypeError(f"{name}: a {type(value).__name__} cannot be sent to a node")
    function: Any = f"{work.func.__module__}:{work.func.__name__}"
    config = work.keywords["config"].model_dump(mode="json", exclude_unset=True)
    return Call(function=function, config=config, faces=faces, arrays=arrays, files=files)


def unpack(call: Call, folder: Path) -> Work:
    function = pkgutil.resolve_name(call.function)
    return partial(
        function,
        config=get_type_hints(function)["config"].model_validate(call.config),
        **{name: _unpack_faces(folder / name) for name in call.faces},
        **{name: np.load(folder / f"{name}.npy", mmap_mode="r") for name in call.arrays},
        **{name: folder / file for name, file in call.files.items()},
    )
