"""What a cleaning job refuses before it starts on the work."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.cleaning.choices import Choices
from facewright.cleaning.config import MIN_FACES, MIN_LABELS, CleanConfig
from facewright.cleaning.review import Review
from facewright.cleaning.stored import stored_if_needed
from facewright.destination import refuse_inside
from facewright.errors import UserError
from facewright.ingest.unlabelled import without_labels
from facewright.sources.listing import list_source
from facewright.sources.locations import Location, kind_of


def _too_few_unlabelled(source: Location) -> UserError:
    return UserError(
        f"{source}: has no labels, and {MIN_LABELS} people with {MIN_FACES} or more photos "
        "each were not found in it. Give the folder that holds a folder for each person, or add "
        "photos."
    )


def _people(labels: pa.ChunkedArray | pa.Array) -> int:
    counts = pc.value_counts(labels)
    named = counts.field("counts").filter(pc.not_equal(counts.field("values"), ""))
    return int((named.to_numpy() >= MIN_FACES).sum())


def require_people(
    place: Location, labels: pa.ChunkedArray | pa.Array, recogniser: str | None, config: CleanConfig
) -> None:
    """Stop if the labels are too few to derive thresholds from, and none are stored."""
    try:
        stored_if_needed(_people(labels), recogniser, config)
    except UserError as error:
        raise UserError(f"{place}: {error}") from None


def require_clusters(source: Location, labels: pa.ChunkedArray) -> None:
    """Stop at what is more likely one person's folder than a source with no labels."""
    if _people(labels) < MIN_LABELS:
        raise _too_few_unlabelled(source)


def checked_review(choices: Choices, inputs: pa.Table, tested: Sequence[pa.Table] = ()) -> Review:
    """Match the choices, and stop if they seem to be about other data."""
    review = Review.of(choices, inputs, tested)
    if len(review.unused) and review.unused.all():
        raise UserError(
            f"{choices.file}: none of its choices names a photo, row or label of this data. Give "
            "the file that was saved from its gallery, or copy `path` and `label` from "
            "decisions.csv."
        )
    return review


def checked_listing(
    source: Location,
    out: Path,
    choices: Choices,
    recogniser: str,
    config: CleanConfig,
    tested: Sequence[pa.Table] = (),
) -> pa.Table:
    """List a source, and find what would stop the job only after hours of detection."""
    listing = list_source(source)
    if kind_of(source) == "folder":
        # Its folders may be links to anywhere.
        folders = pc.replace_substring_regex(listing["file"], "[^/]*$", "").unique().to_pylist()
        refuse_inside(out, (Path(source, folder) for folder in folders))
    labels = listing["label"].filter(listing["reason"].is_null())
    if not without_labels(listing).any():
        require_people(source, labels, recogniser, config)
        no_ids_yet = pa.array(np.zeros(len(listing), np.int64))
        checked_review(choices, listing.append_column("identity_id", no_ids_yet), tested)
    elif len(labels) < MIN_LABELS * MIN_FACES:
        raise _too_few_unlabelled(source)
    return listing
