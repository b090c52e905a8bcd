"""The page that travels with an export. It holds aggregates only, and so names nobody."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from facewright import __version__
from facewright.attributes.columns import MODEL_LABELLED
from facewright.export.config import Format
from facewright.export.samples import Samples

_CROPS = {
    "folder": ("`LABEL/KEY.jpg` (or `.png` and so on)", "a folder of crops for each person"),
    "webdataset": ("`shard-*.tar`", "shuffled: `KEY.jpg` (or `.png`), `KEY.cls` and `KEY.json`"),
    "recordio": ("`train.rec`, `.idx`, `.lst`, `property`", "the crops, for arcface_torch"),
}


@dataclass(frozen=True)
class Section:
    """A heading, some sentences, and a table whose first row is its header."""

    title: str
    text: Sequence[str] = ()
    table: Sequence[Sequence[object]] = ()


@dataclass(frozen=True)
class Provenance:
    """What the faces cannot say for themselves: what they are, and how they were made."""

    title: str
    summary: str
    sections: Sequence[Section] = ()


def models_section(pack: str, licences: Sequence[str], detector: str, recogniser: str) -> Section:
    """Name a pack, its licences and the hashes of its two models."""
    text = [f"The pack is `{pack}`.", "\n".join(f"- {licence}" for licence in licences)]
    hashes = [("detector", f"`{detector}`"), ("recogniser", f"`{recogniser}`")]
    return Section("Models", text, [("Model", "Hash"), *hashes])


def _row(cells: Iterable[object]) -> str:
    def written(cell: object) -> str:
        text = f"{cell:,}" if isinstance(cell, int) else " ".join(str(cell).split())
        return text.replace("|", r"\|").replace("<", "&lt;")

    return f"| {' | '.join(map(written, cells))} |"


def _blocks(section: Section) -> list[str]:
    rows = [_row(cells) for cells in section.table]
    if rows:
        rows.insert(1, "|" + "---|" * len(section.table[0]))
    return [f"## {section.title}", *section.text, "\n".join(rows)]


def _contents(samples: Samples, layout: Format) -> Section:
    sizes = samples.sizes
    text = [
        f"{len(samples):,} faces of {len(sizes):,} people, as 112x112 crops aligned to the ArcFace "
        f"template. A person has from {sizes.min():,} to {sizes.max():,} faces; the median is "
        f"{np.median(sizes):g}. Exported by Facewright {__version__}."
    ]
    if layout == "recordio":
        counts = f"`config.num_classes = {len(sizes)}` and `config.num_image = {len(samples)}`"
        text.append(f"For arcface_torch, set `config.rec` to this folder, {counts}.")
    columns = ", ".join(["path", "label", "class", *samples.notes.column_names])
    files = [
        ("File", "Holds"),
        _CROPS[layout],
        ("`labels.csv`", "the label of each class"),
        ("`faces.csv`", f"a row per face: {columns}"),
    ]
    if samples.attributes.num_columns:
        files.append(("`attributes.csv`", "a row per face: path, and the attributes below"))
    return Section("Contents", text, files)


def _attributes(samples: Samples) -> Section:
    table, names = samples.attributes, samples.attributes.column_names
    rows: list[Sequence[object]] = [("Attribute", "Faces with a value", "Of those, model-labelled")]
    for name in names:
        if not name.endswith(MODEL_LABELLED):
            by_model = (
                pc.sum(table[name + MODEL_LABELLED]).as_py()
                if name + MODEL_LABELLED in names
                else 0
            )
            rows.append((name, pc.count(table[name]).as_py(), by_model or 0))
    text = (
        f"Where `NAME{MODEL_LABELLED}` is true, a model gave the value. Pose that no label sheet "
        "gave is measured from five landmarks. Race and gender are never inferred."
    )
    return Section("Attributes", [text], rows)


def datasheet(samples: Samples, layout: Format, provenance: Provenance) -> str:
    """Write the datasheet in Markdown."""
    attributes = [_attributes(samples)] if samples.attributes.num_columns else []
    blocks = [f"# Datasheet: {provenance.title}", provenance.summary]
    for section in (_contents(samples, layout), *attributes, *provenance.sections):
        blocks += _blocks(section)
    return "\n\n".join(filter(None, blocks)) + "\n"
