"""Exports faces: the crops in one format, the tables that describe them, and a datasheet."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa

from facewright.data.spreadsheets import spreadsheet
from facewright.destination import refuse_to_overwrite
from facewright.errors import UserError
from facewright.export.config import Format
from facewright.export.datasheet import Provenance, datasheet
from facewright.export.formats import write_folders, write_records, write_shards
from facewright.export.samples import Batch, Samples
from facewright.files import atomic
from facewright.progress import progress

DATASHEET = "datasheet.md"
_WRITERS = {"folder": write_folders, "webdataset": write_shards, "recordio": write_records}


def export_faces(samples: Samples, out: Path, layout: Format, provenance: Provenance) -> None:
    """Fill the new folder `out`, which appears only when complete. Crops keep their bytes."""
    refuse_to_overwrite(out)
    if not len(samples):
        raise UserError(f"{out}: there are no faces to export. See what cleaning kept.")
    if layout == "webdataset":
        # Its readers shuffle only within a small buffer.
        order = np.random.default_rng(0).permutation(len(samples))
    else:
        order = np.argsort(samples.classes, kind="stable")
    with (
        atomic(out.resolve()) as folder,
        progress("Exporting", len(samples), "faces") as advance,
        ExitStack() as files,
    ):
        folder.mkdir()

        def sheet(name: str) -> Callable[[pa.Table], None]:
            return files.enter_context(spreadsheet(folder / name))

        add_faces = sheet("faces.csv")
        add_attributes = sheet("attributes.csv") if samples.attributes.num_columns else None

        def noted(batches: Iterable[Batch]) -> Iterator[Batch]:
            for batch in batches:
                add_faces(batch.index)
                if add_attributes:
                    add_attributes(batch.attributes.add_column(0, "path", batch.index["path"]))
                advance(len(batch.keys))
                yield batch

        _WRITERS[layout](folder, samples, noted(samples.batches(order)))
        classes = {"class": np.arange(len(samples.labels)), "label": samples.labels}
        folders = {"folder": samples.folders} if layout == "folder" else {}
        sheet("labels.csv")(pa.table(classes | folders))
        (folder / DATASHEET).write_text(datasheet(samples, layout, provenance), encoding="utf-8")
