"""Exports a workspace's cleaned dataset or its release, if that is up to date."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.attributes.table import read_attributes
from facewright.cleaning.ledger import read_ledger
from facewright.data.faceset import FaceSet
from facewright.destination import refuse_to_overwrite
from facewright.errors import UserError
from facewright.export.config import Format, Part
from facewright.export.datasheet import Provenance
from facewright.export.samples import Samples
from facewright.export.write import export_faces
from facewright.workspace.datasheets import Record, dataset_provenance, release_provenance
from facewright.workspace.graph import open_repo, plan, recorded_states
from facewright.workspace.inputs import source_locations
from facewright.workspace.layout import Workspace
from facewright.workspace.lock import locked
from facewright.workspace.opt_ins import OPT_IN_COMMAND
from facewright.workspace.preflight import make_pins, warn_if_unreachable
from facewright.workspace.status import tentatively


@dataclass(frozen=True)
class Exported:
    faces: int
    people: int
    left_out: dict[str, int]
    """Kept faces that were not exported: by role, and `unverified`."""


@contextmanager
def _up_to_date(
    workspace: Workspace, targets: list[str], overrides: list[str], out: Path
) -> Iterator[Record]:
    """Hold the workspace, provided that a run of these stages would have nothing to do."""
    refuse_to_overwrite(out)
    with locked(workspace):
        pins = make_pins(workspace, overrides)
        taken = map(Path, source_locations(workspace, pins.settings).values())
        for folder in (*taken, workspace.out, workspace.metrics, workspace.salt.parent):
            if out.resolve().is_relative_to(folder.resolve()):
                raise UserError(f"{out}: inside {folder}, which runs use. Choose another folder.")
        warn_if_unreachable(pins)
        with tentatively(workspace, pins), open_repo(workspace) as repo:
            planned, states = plan(repo, targets), recorded_states(repo)
        for stage in planned:
            if stage.changes:
                raise UserError(
                    f"{workspace.root}: nothing was exported, as the stage {stage.name} is not up "
                    f"to date ({'; '.join(stage.changes[:3])}). Run `facewright run` first. If the "
                    "last run had KEY=VALUE settings of its own, give `export` the same ones."
                )
        yield Record(workspace, pins, {stage.name: states[stage.name] for stage in planned})


def _write(
    workspace: Workspace, samples: Samples, out: Path, layout: Format, provenance: Provenance
) -> tuple[int, int]:
    export_faces(samples, out, layout, provenance)
    if out.resolve().is_relative_to(workspace.root):
        (out / ".gitignore").write_text("*\n")  # the workspace is a git repository
    return len(samples), len(samples.labels)


def export_dataset(
    workspace: Workspace, out: Path, layout: Format, part: Part, overrides: list[str]
) -> Exported:
    """Export the verified faces of one role, or all that were kept, under their cleaned labels."""
    with _up_to_date(workspace, ["validate_clean", "describe"], overrides, out) as record:
        faces, ledger = (
            FaceSet.open(workspace.out / "faces"),
            read_ledger(workspace.out / "dataset"),
        )
        ledger = ledger.take(pc.index_in(faces.column("path"), ledger["path"]))
        kept, verified = ledger["kept"].to_numpy(), pc.not_equal(ledger["reason"], "unverified")
        groups = pc.if_else(verified, ledger["role"], "unverified")
        chosen = kept if part == "all" else kept & pc.equal(groups, part).to_numpy()
        others = pc.value_counts(groups.filter(kept & ~chosen)).to_pylist()
        notes = pa.table(
            {"source_path": ledger["path"], "role": ledger["role"], "verified": verified}
        )
        rows = np.flatnonzero(chosen)
        samples = Samples.of(
            faces.select(rows),
            ledger["identity"].take(rows),
            notes.take(rows),
            read_attributes(workspace.out / "described").take(rows),
        )
        counts = _write(workspace, samples, out, layout, dataset_provenance(record, part))
    return Exported(*counts, dict(sorted((group["values"], group["counts"]) for group in others)))


def export_release(
    workspace: Workspace, out: Path, layout: Format, overrides: list[str]
) -> Exported:
    """Export the de-identified faces under their fresh ids, unless they were withheld."""
    with _up_to_date(workspace, ["release"], overrides, out) as record:
        if not record.findings("release")["released"]:
            audit = record.findings("audit")
            cause = f"the privacy audit's verdict is {audit['verdict']}."
            way_out = "Once a run passes the audit, export again."
            if audit["verdict"] == "inconclusive":
                way_out = (
                    f"To release it all the same, run `facewright {OPT_IN_COMMAND}` and `run`."
                )
            raise UserError(
                f"{workspace.root}: the release was withheld, as {cause} "
                f"{' '.join(audit['reasons'])} {way_out}"
            )
        samples = Samples.of(FaceSet.open(workspace.out / "release"))
        return Exported(*_write(workspace, samples, out, layout, release_provenance(record)), {})
