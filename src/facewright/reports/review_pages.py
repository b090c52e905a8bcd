"""Writes the gallery: one page, which loads its cards from scripts beside it, forty at a time.

A page opened from disk may load scripts but not fetch data, and only a single page has the same
browser storage throughout.
"""

import base64
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.cleaning.review import Review
from facewright.reports.gallery import Call, Gallery
from facewright.reports.meanings import MEANINGS

_PER_PAGE = 40

_TEMPLATES = Path(__file__).with_name("page_templates")
_STATIC = {"review.html": "index.html", **{x: x for x in ("style.css", "choices.js", "review.js")}}


def _write_script(folder: Path, name: str, content: Any) -> None:
    data = json.dumps(content, separators=(",", ":"))
    (folder / "data" / f"{name}.js").write_text(f"arrived({json.dumps(name)},{data});\n")


def _page(calls: list[Call], gallery: Gallery) -> dict[str, Any]:
    rows = sorted({row for x in calls for row in (*x.faces, *x.other_faces, *x.own_faces)})
    crops = gallery.crops(np.array(rows, np.int64)) if gallery.crops else []
    encoded = (base64.b64encode(crop).decode() for crop in crops)
    return {"calls": list(map(vars, calls)), "crops": dict(zip(rows, encoded, strict=False))}


def write_review(
    folder: Path, gallery: Gallery, review: Review, inputs: pa.Table, next_step: str
) -> None:
    """Write the new `folder`. `next_step` tells the reader what to do with a saved file."""
    (folder / "data").mkdir(parents=True)
    for template, name in _STATIC.items():
        shutil.copyfile(_TEMPLATES / template, folder / name)
    sections = []
    for reason, calls in gallery.calls.items():
        shown = len(calls.closest)
        for number, start in enumerate(range(0, shown, _PER_PAGE), 1):
            page = _page(calls.closest[start : start + _PER_PAGE], gallery)
            _write_script(folder, f"{reason}-{number}", page)
        sections.append(
            {"name": reason, "meaning": MEANINGS[reason], "shown": shown, "total": calls.total}
        )
    index = {
        "sections": sections,
        "perPage": _PER_PAGE,
        "columns": review.choices.table.column_names,
        "inForce": review.spelt_out.to_pylist(),
        "unused": np.flatnonzero(review.unused).tolist(),
        "nextStep": next_step,
    }
    _write_script(folder, "index", index)
    labels = pc.unique(inputs["label"].filter(inputs["reason"].is_null()))
    _write_script(folder, "labels", sorted(labels.to_pylist()))
