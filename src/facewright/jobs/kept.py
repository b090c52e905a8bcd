"""The part of a source that cleaning kept: its photos, or their crops in an export format."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.data.faceset import FaceSet
from facewright.export.config import Format
from facewright.export.datasheet import Provenance, Section, models_section
from facewright.export.originals import copy_photos
from facewright.export.samples import Samples
from facewright.export.write import export_faces
from facewright.models.packs import Pack
from facewright.sources.config import MAIN
from facewright.sources.locations import Location
from facewright.sources.reading import read_entries


def copy_kept(source: Location, listing: pa.Table, ledger: pa.Table, out: Path) -> pa.Table:
    """Copy the kept photos, and add `kept_path` to the ledger: where each is, from out's parent."""
    listed = ledger.take(pc.index_in(listing["path"], ledger["path"]))
    rows = np.flatnonzero(listed["kept"].to_numpy())
    # A photo that stays with its person has the first claim to its name.
    arrives = pc.not_equal(listed["label"], listed["identity"]).take(rows).to_numpy()
    rows = rows[np.argsort(arrives, kind="stable")]
    paths, contents = listing["path"].take(rows), read_entries({MAIN: source}, listing.take(rows))
    copies = copy_photos(paths, listed["identity"].take(rows), contents, out)
    places = pa.array([f"{out.name}/{copy}" for copy in copies], pa.string())
    return ledger.append_column("kept_path", places.take(pc.index_in(ledger["path"], paths)))


def export_kept(faces: FaceSet, ledger: pa.Table, out: Path, layout: Format, pack: Pack) -> None:
    """Export the crops of the kept photos."""
    by_face = ledger.take(pc.index_in(faces.column("path"), ledger["path"]))
    kept = by_face.filter(by_face["kept"])
    notes = {"source_path": kept["path"], "verified": pc.not_equal(kept["reason"], "unverified")}
    samples = Samples.of(
        faces.select(by_face["kept"].to_numpy()), kept["identity"], pa.table(notes)
    )
    summary = (
        f"The {len(kept):,} of {len(ledger):,} inputs that one round of CAST kept. Nobody is held "
        "out. Where `verified` is false in `faces.csv`, the label had too few photos to check."
    )
    hashes = (f"sha256-{x}" for x in (pack.detector_fingerprint, pack.recogniser_fingerprint))
    sections = [
        models_section(Path(pack.name).name, pack.licences, *hashes),
        Section(
            "Limits",
            ["These are real people's faces. A model cleaned their labels: some are wrong."],
        ),
    ]
    export_faces(samples, out, layout, Provenance("cleaned faces", summary, sections))
