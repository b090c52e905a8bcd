"""Ingest that checks labels: in a group photo, the face that matches replaces a bystander's."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import BoolArray, Embeddings, FloatArray, IntArray
from facewright.cleaning.cast import clean_embeddings
from facewright.cleaning.centres import Centres
from facewright.cleaning.config import CleanConfig
from facewright.cleaning.decisions import Reason
from facewright.data.faceset import FaceSet, replace_faces
from facewright.errors import UserError
from facewright.files import atomic
from facewright.ingest.config import IngestConfig
from facewright.ingest.embeddings import embed_faces
from facewright.ingest.other_faces import FACE, other_faces
from facewright.ingest.photos import ingest_photos
from facewright.models.packs import Pack
from facewright.similarity.search import nearest
from facewright.similarity.spread import Spread
from facewright.sources.config import MAIN
from facewright.sources.locations import Location

EVIDENCE = ("replaced_score", "match_score", "match_threshold")
"""Manifest columns, null unless the face was replaced: both faces' scores against the centre of
the label, and what the new one had to beat."""

_MATCH = pa.schema([*FACE, ("row", pa.int64()), *((name, pa.float32()) for name in EVIDENCE)])
_SAMPLED_CENTRES = 500


class _People(NamedTuple):
    """What the labels look like, and how sure a match with one must be."""

    centres: Centres
    certain: Spread
    """Its middle is more than a face reaches by chance with any of the centres, and its width is
    that of strangers' scores."""

    def thresholds(self, crowds: IntArray) -> FloatArray:
        """Give the score to beat among so many faces. It grows once they outnumber the centres."""
        # The best of n normal scores lies about sqrt(2 ln n) deviations above their middle.
        more = np.sqrt(2 * np.log(crowds)) - np.sqrt(2 * np.log(len(self.centres)))
        return np.array([self.certain.at(max(of, 0)) for of in more], np.float32)


def _misfits(
    faces: FaceSet, embeddings: Embeddings, pack: Pack
) -> tuple[_People, BoolArray] | None:
    """Mark the faces that are not certainly the person whom the rest of their label shows."""
    within_labels = CleanConfig(merge=False, move=False)
    try:
        decisions, calibration = clean_embeddings(
            embeddings, faces.identities, within_labels, recogniser=pack.recogniser_fingerprint
        )
    except UserError:  # no label can vouch for a face; cleaning will say why
        return None
    same_person, certain = (calibration.metrics()[name] for name in ("same_person", "move"))
    centres = Centres.of(embeddings, faces.identities, decisions.verified, same_person)
    if len(centres) < 2:
        return None
    sample = centres.groups.rows[centres.groups.bounds[:-1][:_SAMPLED_CENTRES]]
    scores = embeddings[sample] @ centres.vectors[: len(sample)].T
    strangers = Spread.of(scores[~np.eye(len(sample), dtype=np.bool_)])
    people = _People(centres, Spread(Spread.of(np.array([certain])).middle, strangers.width))

    doubtful = np.flatnonzero(~(decisions.verified & (decisions.scores >= certain)))
    own = centres.places(faces.identities[doubtful])
    doubtful, own = doubtful[own >= 0], own[own >= 0]
    # A copy has no score against its label, though its face may be a bystander's all the same.
    copies = decisions.reasons[doubtful] == Reason.DUPLICATE
    fits = np.einsum("ij,ij->i", embeddings[doubtful[copies]], centres.vectors[own[copies]])
    misfits = np.zeros(len(faces), np.bool_)
    misfits[doubtful] = True
    misfits[doubtful[copies]] = fits < certain
    return people, misfits


def _vectors(found: pa.Table, dim: int) -> Embeddings:
    return np.asarray(pc.list_flatten(found["vector"]).to_numpy()).reshape(-1, dim)


def _matches(
    found: pa.Table, rows: IntArray, faces: FaceSet, embeddings: Embeddings, people: _People
) -> pa.Table:
    """Keep of each photo's other faces the only one that is its label's person, if there is one."""
    centres, vectors = people.centres, _vectors(found, embeddings.shape[1])
    own = centres.places(faces.identities[rows])
    before, scores = (
        np.einsum("ij,ij->i", of, centres.vectors[own]) for of in (embeddings[rows], vectors)
    )
    _, photo, others = np.unique(rows, return_inverse=True, return_counts=True)
    thresholds = people.thresholds(others)[photo]
    matches = scores > np.maximum(thresholds, before)
    matches &= np.bincount(photo, matches)[photo] == 1
    # A face that is more like another known person is that person.
    at = np.flatnonzero(matches)
    at = at[nearest(vectors, centres.vectors, rows=at, skip=own[at]).scores < scores[at]]
    evidence = (of[at] for of in (rows, before, scores, thresholds))
    return pa.table([*found.take(at).columns, *evidence], schema=_MATCH)


def _photos_to_search(faces: FaceSet, misfits: BoolArray, listing: pa.Table) -> pa.Table:
    """Give their rows of the listing, unless the source itself said which face is meant."""
    rows = np.flatnonzero(misfits)
    places = pc.index_in(listing["path"], faces.column("path").take(rows))
    wanted = pc.and_(places.is_valid(), listing["box"].is_null())
    rows = rows[places.filter(wanted).to_numpy()]
    photos = listing.filter(wanted).append_column("row", pa.array(rows, pa.int64()))
    return photos.append_column("taken", faces.column("box").take(rows))


def ingest_and_match(
    locations: Mapping[str, Location] | Location,
    listing: pa.Table,
    out: Path,
    pack: Pack,
    config: IngestConfig,
    salt: bytes,
    workers: int | None = None,
    cache: Path | None = None,
) -> tuple[FaceSet, Embeddings]:
    """Do what `ingest_photos` does, replace bystanders' faces, and give the pack's embeddings."""
    locations = locations if isinstance(locations, Mapping) else {MAIN: locations}
    with atomic(out) as folder:
        faces = ingest_photos(locations, listing, folder, pack, config, salt, workers, cache)
        embeddings = embed_faces(faces, pack.recogniser, workers, cache)
        # A cluster's label was made from the very face that would be replaced.
        detected = np.asarray(pc.equal(faces.column("alignment"), "detected"))
        free = detected & ~np.asarray(faces.column("model_labelled"))
        checked = _misfits(faces, embeddings, pack) if config.match_label and free.any() else None
        photos = _photos_to_search(faces, free & (checked[1] if checked else False), listing)
        parts = [
            _matches(found, photos["row"].take(at).to_numpy(), faces, embeddings, checked[0])
            # With no photos this still runs, so that the cache forgets those of earlier runs.
            for at, found in other_faces(locations, photos, pack, workers, cache)
            if checked and len(found)
        ]
        matches = pa.concat_tables([_MATCH.empty_table(), *parts])
        rows = matches["row"].to_numpy()
        embeddings[rows] = _vectors(matches, embeddings.shape[1])
        replace_faces(faces, rows, matches.drop_columns(["row", "vector"]))
    return FaceSet.open(out), embeddings
