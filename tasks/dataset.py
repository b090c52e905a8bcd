"""The files that pass between stages: roles, teachers and the cleaned dataset."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pyarrow as pa

from facewright.arrays import BoolArray, IntArray
from facewright.cleaning.decisions import Decisions
from facewright.cleaning.split import Role
from facewright.data.faceset import FaceSet
from facewright.data.tables import read_table, write_table
from facewright.tasks.stage import StageRun

MODEL = "model.onnx"
DECISIONS = "faces.parquet"
CALIBRATION = "calibration.json"
KEPT_ON = "kept-on.txt"
"""Marks a teacher that no student has beaten, which ends self-training."""


def write_roles(file: Path, roles: IntArray) -> None:
    write_table(file, pa.table({"role": roles}), "split", 1)


def read_roles(file: Path) -> IntArray:
    roles: IntArray = read_table(file, "split", 1)[0]["role"].to_numpy()
    return roles


@dataclass(frozen=True)
class Dataset:
    """All the faces, with their roles and what cleaning decided, row for row."""

    faces: FaceSet
    roles: IntArray
    decisions: Decisions

    @classmethod
    def open(cls, stage: StageRun, decided_in: Path | None = None) -> Self:
        decisions = Decisions.load((decided_in or stage.dep("dataset")) / DECISIONS)
        return cls(FaceSet.open(stage.dep("faces")), read_roles(stage.dep("split")), decisions)

    def verified(self, role: Role) -> BoolArray:
        in_role: BoolArray = self.roles == role
        return self.decisions.verified & in_role

    def cleaned(self, which: BoolArray) -> FaceSet:
        """Select faces, under their identities after cleaning."""
        return self.faces.relabel(self.decisions.identities).select(which)
