"""A FRUITS test set: who is in each photo, and what the sheets say."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import Embeddings, IntArray
from facewright.attributes.attach import join_labels
from facewright.attributes.config import AttributesConfig, override
from facewright.attributes.fruits import USED, paper_subsets
from facewright.attributes.labels import pin_labels
from facewright.attributes.vocabulary import RANGES, VOCABULARIES, as_numbers
from facewright.errors import UserError
from facewright.evaluation.all_pairs import all_pairs
from facewright.evaluation.config import EvaluateConfig
from facewright.evaluation.result import Result
from facewright.evaluation.scoring import refuse_too_many_pairs
from facewright.evaluation.subsets import Subset
from facewright.sources.locations import Location

_NOT_PHOTOS = pa.array(["not_an_image", "listed_twice"])


@dataclass(frozen=True, eq=False)
class LabelledSet:
    """The labelled photos among some inputs. One that gives no face still counts."""

    rows: IntArray
    """Places among the inputs."""
    identities: IntArray
    photos: pa.ChunkedArray
    """What tells each from other data: its content's hash, or else its label."""
    subsets: dict[str, Subset | None]
    counts: dict[str, float]
    """Inputs that are not in the test, and sheet rows that gave nothing."""


def _refuse_unknown_values(sheets: pa.Table) -> None:
    """A misspelt group would silently lose its faces."""
    for name in (name for name in USED if name in sheets.column_names):
        if name in VOCABULARIES:
            known = np.asarray(pc.is_in(sheets[name], pa.array(VOCABULARIES[name])))
            expected, example = f"one of {', '.join(VOCABULARIES[name])}", VOCABULARIES[name][0]
        else:
            years, (least, most) = as_numbers(sheets[name]), RANGES[name]
            known = (years >= least) & (years <= most)
            expected, example = f"from {least} to {most} years", ""
        for row in sheets.filter(~known & np.asarray(sheets[name].is_valid()))[:1].to_pylist():
            raise UserError(
                f'{row["sheet"]}, line {row["line"]}: {name} "{row[name]}" is not {expected}. '
                f'Correct it, or map it ("" for unknown): '
                + override(f"{name}.aliases", {row[name]: example})
            )


def read_set(place: Location, inputs: pa.Table, config: AttributesConfig) -> LabelledSet:
    """Take `path`, `label` and `reason` of each input, and `sha256` where it is known."""
    reasons = pc.if_else(pc.equal(inputs["label"], ""), "no_label", None)
    reasons = pc.if_else(pc.is_in(inputs["reason"], _NOT_PHOTOS), inputs["reason"], reasons)
    rows = np.flatnonzero(reasons.is_null())
    if not len(rows):
        raise UserError(
            f"{place}: has no labels, so no pair is known to show one person. Give a folder that "
            "holds a folder for each person, or a label for each row."
        )
    identities = np.asarray(inputs["label"].combine_chunks().dictionary_encode().indices, np.int64)
    refuse_too_many_pairs(identities[rows])

    sheets = pin_labels([Path(sheet) for sheet in config.sheets], config)
    _refuse_unknown_values(sheets)
    joined = join_labels(inputs.select(["path", "label"]).append_column("reason", reasons), sheets)
    unmatched = Counter(joined.unmatched["sheet"].to_pylist())
    for sheet, count in Counter(sheets["sheet"].to_pylist()).items():
        if unmatched[sheet] == count:
            path, label = (inputs[key][rows[0]].as_py() for key in ("path", "label"))
            raise UserError(
                f"{sheet}: none of its {count:,} rows names a photo or a person of {place}. Give "
                f'it a column path, with values such as "{path}", or label, such as "{label}".'
            )
    skipped = Counter(reasons.drop_null().to_pylist())
    counts: dict[str, float] = {f"skipped/{why}": count for why, count in sorted(skipped.items())}
    if len(sheets):
        counts["sheets/unmatched_rows"] = len(joined.unmatched)
        counts["sheets/conflicting_values"] = len(joined.conflicts)
    photos = inputs["sha256" if "sha256" in inputs.column_names else "label"].take(rows)
    return LabelledSet(rows, identities[rows], photos, paper_subsets(joined.attributes), counts)


def score_set(
    tested: LabelledSet, embeddings: Embeddings, config: EvaluateConfig, masked: Embeddings | None
) -> Result:
    """Score embeddings that agree row for row with `tested`."""
    # One text, where an array would give every row the width of the longest.
    photos = "\0".join(tested.photos.to_pylist()).encode()
    result = all_pairs(
        embeddings, tested.identities, config, tested.subsets, photos=photos, masked=masked
    )
    return replace(result, figures=result.figures | tested.counts)
