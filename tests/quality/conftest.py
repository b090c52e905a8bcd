from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from facewright.attributes.table import write_attributes, write_unmatched
from facewright.cleaning.decisions import Decisions, Reason
from facewright.cleaning.split import Role
from facewright.data.tables import write_table
from facewright.quality import streams
from facewright.quality.cleaned import measure_cleaned
from facewright.quality.gate import run_gate
from facewright.quality.manifest import StoredFaces
from facewright.quality.raw import measure_raw
from facewright.tasks.dataset import write_roles
from facewright.workspace.one_shot_settings import one_shot_settings

FLOATS = pa.list_(pa.float32())
MANIFEST = pa.schema(
    {"face_id": "int64", "identity_id": "int64"}
    | dict.fromkeys(["path", "label", "sha256", "reason"], "string")
    | {"box": FLOATS, "landmarks": FLOATS, "score": "float32"}
)
COLUMNS = [
    "quality.columns.camera={values: [front, side], required: true}",
    "quality.columns.Height cm.range=[100, 230]",
]


@dataclass
class Data:
    """Ten people with ten faces each, as a dict per input. Row 0 is a file that is no photo."""

    folder: Path
    config: object

    def __post_init__(self):
        self.schema, self.unmatched = MANIFEST, []
        self.attributes = ["gender", "age", "camera", "height_cm"]
        self.rows = [
            {
                "face_id": row,
                "identity_id": person,
                "reason": None,
                "path": f"Secret {row}.jpg",
                "label": f"Secret {person}",
                "sha256": f"{row}",
                "box": [0, 0, 9, 9],
                "landmarks": [1] * 10,
                "score": 0.9,
                "gender": ["male", "female"][person % 2],
                "age": ["20-29", "31"][row % 2],
                "camera": "Front",
                "height_cm": "170.5",
                "fate": Reason.KEPT,
                "role": Role.TEST if person < 3 else Role.TRAIN,
            }
            for row in range(101)
            for person in [max(row - 1, 0) // 10]
        ]
        self.rows[0] |= {"reason": "not_an_image", "path": "Secret.txt"}

    def change(self, rows, **values):
        for row in rows:
            self.rows[row] |= values

    def write(self):
        faces = [row for row in self.rows if row["reason"] is None]
        stored = StoredFaces(self.folder / "faces", self.folder / "attributes")
        write_table(stored.manifest, pa.Table.from_pylist(self.rows, self.schema), "faceset", 1)
        labels = pa.Table.from_pylist(faces, pa.schema(dict.fromkeys(self.attributes, "string")))
        write_attributes(stored.attributes, labels, len(faces))
        lines = pa.array(self.unmatched, pa.int64())
        sheets = pa.repeat("labels.csv", len(lines))
        write_unmatched(stored.attributes, pa.table({"sheet": sheets, "line": lines}))
        decisions = Decisions.undecided(np.array([face["identity_id"] for face in faces]), 1)
        decisions.reasons[:] = [face["fate"] for face in faces]
        decisions.save(self.folder / "dataset/faces.parquet")
        write_roles(self.folder / "split.parquet", np.array([face["role"] for face in faces], int))
        return stored

    def measure(self, gate, baseline=None):
        if gate == "raw":
            return measure_raw(self.write(), self.config.columns, baseline)
        files = self.folder / "dataset/faces.parquet", self.folder / "split.parquet"
        return measure_cleaned(self.write(), *files, self.config.columns, baseline)

    def judge(self, gate, baseline=None):
        measures, _ = self.measure(gate, baseline)
        return run_gate(gate, measures, getattr(self.config, gate), self.config.columns)


@pytest.fixture(scope="session")
def config():
    return one_shot_settings(None, COLUMNS).quality


@pytest.fixture
def data(tmp_path, config, monkeypatch):
    # Batches that cut through people, so that every count has to carry over.
    monkeypatch.setattr(streams, "BATCH_ROWS", 37)
    return Data(tmp_path / "out", config)
