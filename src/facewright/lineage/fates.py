"""What one version did with a photo, or with a person's photos."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from facewright.arrays import IntArray
from facewright.cleaning.decisions import NOBODY, Reason
from facewright.cleaning.split import Role
from facewright.lineage.rows import Rows
from facewright.lineage.steps import Version
from facewright.lineage.store import Store
from facewright.reports.lineage import Decision, Fate

_EVIDENCE = ("identities", "reasons", "scores", "thresholds", "compared_with")


@dataclass(frozen=True)
class Wanted:
    """A person by their id, or photos by the ids of their content and of their faces."""

    person: int | None = None
    contents: Collection[int] = ()
    faces: Collection[int] = ()


def open_manifest(store: Store, version: Version) -> Rows:
    return Rows(store.file("out/faces", version.files["out/faces"], "manifest.parquet"))


def _decision(stage: str, row: dict[str, Any]) -> Decision:
    reason = Reason[row["reasons"].upper()]
    score, threshold = (None if math.isnan(row[x]) else row[x] for x in ("scores", "thresholds"))
    return Decision(
        stage=stage,
        reason=row["reasons"],
        kept=reason <= Reason.UNVERIFIED,
        verified=reason < Reason.UNVERIFIED,
        identity=str(row["identities"]),
        score=score,
        threshold=threshold,
        compared_with=None if row["compared_with"] == NOBODY else str(row["compared_with"]),
    )


def _rows_of(manifest: Rows, version: Version, column: str, ids: Collection[int]) -> IntArray:
    shards = version.steps["ingest"].params["ingest"]["shards"] if column == "identity_id" else 0
    return manifest.with_ids(column, ids, shards)


def _add_choices(store: Store, version: Version, fates: list[Fate]) -> None:
    step = version.steps.get("deduplicate")
    if not step or step.params.get("pins.choices", "none") == "none":
        return
    ledger = Rows(store.file(step.out, step.hash, "decisions.parquet"))
    rows = ledger.with_texts("path", [fate.path for fate in fates])
    chosen = {
        x["path"]: x for x in ledger.take(rows, ["path", "choice", "chosen_by", "chosen_when"])
    }
    for fate in fates:
        if (row := chosen[fate.path])["choice"]:
            fate.choice = {
                key.removeprefix("chosen_"): x for key, x in row.items() if key != "path"
            }


def fates_in(store: Store, version: Version, wanted: Wanted) -> list[Fate]:
    """Follow the wanted inputs through a version. Decisions name others by their ids."""
    manifest = open_manifest(store, version)
    cleaning = [x for x in version.steps.values() if x.kind in ("clean", "deduplicate")]
    decided = {
        step.name: Rows(store.file(step.out, step.hash, "faces.parquet")) for step in cleaning
    }
    asked = {"content_id": wanted.contents, "face_id": wanted.faces}
    asked["identity_id"] = [] if wanted.person is None else [wanted.person]
    found = [_rows_of(manifest, version, column, ids) for column, ids in asked.items() if ids]
    brought_in = [np.empty(0, np.int64)]  # by cleaning, from other labels
    if people := asked["identity_id"]:
        rounds = {x.hash: decided[x.name] for x in cleaning if x.kind == "clean"}.values()
        brought_in += [table.with_ids("identities", people) for table in rounds]
    # Decisions have a row for each face, which is an input with no reason to drop it.
    position_of = manifest.nulls("reason", np.concatenate(found), np.concatenate(brought_in))
    rows = np.array(sorted({*np.concatenate(found).tolist(), *position_of}), np.int64)
    inputs = manifest.take(rows, ["path", "label", "reason", "face_id", "identity_id"])
    fates = [
        Fate(x["path"], x["label"], str(x["face_id"]), str(x["identity_id"]), x["reason"])
        for x in inputs
    ]
    faces = [fate for fate in fates if not fate.no_face]
    positions = np.array(sorted(position_of.values()), np.int64)
    if split := version.steps.get("split"):
        roles = Rows(store.file(split.out, split.hash)).take(positions, ["role"])
        for fate, row in zip(faces, roles, strict=True):
            fate.role = Role(row["role"]).name.lower()
    for stage, table in decided.items():
        for fate, row in zip(faces, table.take(positions, _EVIDENCE), strict=True):
            fate.decisions.append(_decision(stage, row))
    if faces:
        _add_choices(store, version, faces)
    return sorted(fates, key=lambda fate: fate.path)


def name_others(store: Store, version: Version, fates: list[Fate], names: dict[str, str]) -> None:
    """Put labels and paths in place of ids. `names` gathers them, as versions share ids."""
    names |= {x.identity_id: x.label for x in fates} | {x.face_id: x.path for x in fates}
    decisions = [decision for fate in fates for decision in fate.decisions]
    copies = {x.compared_with for x in decisions if x.reason == "duplicate"}
    people = {other for x in decisions for other in (x.identity, x.compared_with)} - copies
    for column, name, ids in (("face_id", "path", copies), ("identity_id", "label", people)):
        if unknown := [int(other) for other in ids if other and other not in names]:
            manifest = open_manifest(store, version)
            found = manifest.take(_rows_of(manifest, version, column, unknown), [column, name])
            names |= dict.fromkeys(map(str, unknown), "a person of a named test set")
            names |= {str(row[column]): row[name] for row in found}
    for decision in decisions:
        decision.identity = names[decision.identity]
        decision.compared_with = decision.compared_with and names[decision.compared_with]
