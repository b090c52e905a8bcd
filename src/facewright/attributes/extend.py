"""Labels, with a model, the faces that the sheets leave out. A supplied value is never changed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import BoolArray, Embeddings, FloatArray
from facewright.attributes.columns import MODEL_LABELLED, column_order
from facewright.attributes.config import AttributesConfig
from facewright.attributes.probe import can_judge, fit_probe
from facewright.attributes.scan import scan
from facewright.attributes.vocabulary import NO, WORN, YES, as_numbers
from facewright.data.faceset import FaceSet


@dataclass(frozen=True)
class Extension:
    """How one attribute was extended, or why it was not."""

    outcome: Literal["model", "probe", "too_few_people", "no_better_than_chance"]
    metrics: dict[str, float] = field(default_factory=dict)


def _answers(supplied: pa.ChunkedArray) -> tuple[BoolArray, BoolArray]:
    """Mark the faces that have a yes or a no, and those that have a yes."""
    known, yes = (pc.is_in(supplied, pa.array(values)) for values in ([YES, NO], [YES]))
    return np.asarray(known), np.asarray(yes)


def _agreement(name: str, supplied: pa.ChunkedArray, scores: FloatArray) -> dict[str, float]:
    """Score a user's model on the supplied labels."""
    if name == "age":
        errors = np.abs(as_numbers(supplied) - scores)
        errors = errors[~np.isnan(errors)]
        return {"faces": len(errors), "years_off": float(errors.mean())} if len(errors) else {}
    known, yes = _answers(supplied)
    if not (known := known & ~np.isnan(scores)).any():
        return {}
    share = float(yes[known].mean())
    accuracy = float(np.mean((scores[known] > 0) == yes[known]))
    return {"faces": int(known.sum()), "accuracy": accuracy, "majority_rate": max(share, 1 - share)}


def _probe(
    name: str,
    faces: FaceSet,
    embeddings: Embeddings,
    supplied: pa.ChunkedArray,
    kept: BoolArray,
    wanted: BoolArray,
    most: int,
    workers: int | None,
) -> tuple[FloatArray, Extension]:
    known, yes = _answers(supplied)
    # A face that cleaning dropped may show someone from another fold.
    rows = np.flatnonzero(known & kept)
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:most])
    people, scores = faces.identities[rows], np.full(len(faces), np.nan, np.float32)
    metrics: dict[str, float] = {"faces": len(rows), "people": len(np.unique(people))}
    metrics["model_labelled"] = 0
    if not can_judge(yes[rows], people):
        return scores, Extension("too_few_people", metrics)
    probe = fit_probe(name, faces.select(rows), embeddings[rows], yes[rows], workers)
    metrics |= {"accuracy": probe.accuracy, "majority_rate": probe.majority_rate}
    metrics |= {"gain_low": probe.gain_low}
    if probe.gain_low <= 0:
        return scores, Extension("no_better_than_chance", metrics)
    scores[wanted] = probe.scores(faces, embeddings, np.flatnonzero(wanted), workers)
    return scores, Extension("probe", metrics | {"model_labelled": int(wanted.sum())})


def _values(name: str, scores: FloatArray) -> pa.Array:
    if name == "age":
        return pa.array(np.rint(scores), from_pandas=True).cast(pa.int16()).cast(pa.string())
    return pc.if_else(pa.array(scores > 0, mask=np.isnan(scores)), YES, NO)


def extend_attributes(
    faces: FaceSet,
    embeddings: Embeddings,
    attributes: pa.Table,
    kept: BoolArray,
    models: Mapping[str, Path],
    config: AttributesConfig,
    workers: int | None = None,
) -> tuple[pa.Table, dict[str, Extension]]:
    """Fill gaps, and add `<name>_model_labelled` beside each attribute that a model extended.

    In the table given, such a column holds the values that a sheet marked as a model's. They
    yield to the user's model, and a probe neither learns from them nor replaces them.
    `faces` has the identities after cleaning. One with zeros for an embedding is skipped.
    """
    extensions, readable = {}, np.asarray(embeddings.any(axis=1))
    columns = dict(zip(attributes.column_names, attributes.columns, strict=True))
    for name in ("age", *WORN):
        mark, unknown = name + MODEL_LABELLED, pa.nulls(len(faces), pa.string())
        supplied, guessed = columns.get(name, unknown), columns.pop(mark, unknown)
        wanted = np.asarray(pc.coalesce(supplied, guessed).is_null()) & readable
        if name in models and readable.any():
            from facewright.attributes.own_model import OwnModel

            scores, model = np.full(len(faces), np.nan, np.float32), OwnModel(models[name], name)
            scores[readable] = scan(
                f"Labelling {name}", model.scores, faces.select(readable), workers
            )
            labelled = {"model_labelled": int(np.sum(readable & np.asarray(supplied.is_null())))}
            extensions[name] = Extension("model", _agreement(name, supplied, scores) | labelled)
            guessed = pc.coalesce(_values(name, scores), guessed)
        elif config.probe and name in WORN and name in columns and wanted.any():
            most = config.probe_faces
            scores, extensions[name] = _probe(
                name, faces, embeddings, supplied, kept & readable, wanted, most, workers
            )
            guessed = pc.coalesce(guessed, _values(name, scores))
        if guessed.null_count < len(faces):
            columns[name] = pc.coalesce(supplied, guessed)
            columns[mark] = pc.and_(supplied.is_null(), guessed.is_valid())
    order = sorted(columns, key=column_order)
    return pa.table(columns).select(order) if columns else attributes, extensions
