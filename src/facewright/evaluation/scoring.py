"""One pass over all pairs of a labelled set, which keeps what every subset's error rates need."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from facewright.arrays import BoolArray, Embeddings, FloatArray, IntArray
from facewright.errors import UserError
from facewright.evaluation.pair_scores import PairScores
from facewright.evaluation.subsets import ALL, Subset
from facewright.evaluation.tally import Genuine, Tally
from facewright.progress import progress
from facewright.similarity.blocks import matmul_for, triangle_blocks

MOST_GENUINE_PAIRS = 100_000_000
_BLOCK, _FEW_KINDS = 2048, 4


def has_face(embeddings: Embeddings) -> BoolArray:
    """Tell faces from rows that are zero or not finite."""
    squares = np.einsum("ij,ij->i", embeddings, embeddings)
    return np.asarray(np.isfinite(squares) & (squares > 0))


def refuse_too_many_pairs(identities: IntArray) -> None:
    """Stop where the genuine pairs, which are all held, would not fit in memory."""
    sizes = np.unique(identities, return_counts=True)[1]
    if (pairs := sizes @ (sizes - 1) // 2) > MOST_GENUINE_PAIRS:
        raise UserError(
            f"The labels give {pairs:,} genuine pairs, and the limit is {MOST_GENUINE_PAIRS:,}. "
            f"The largest has {sizes.max():,} faces. Check that a label names one person, or "
            "keep fewer faces of each."
        )


def _genuine_pairs(embeddings: Embeddings, present: BoolArray, people: IntArray) -> Genuine:
    scores, faces = [np.empty(0, np.float32)], [np.empty((2, 0), np.int32)]
    order = np.argsort(people, kind="stable").astype(np.int32)
    for rows in np.split(order, np.bincount(people).cumsum()):
        if len(rows) > 1:
            for block in triangle_blocks(np.where(present[rows, None], embeddings[rows], 0)):
                left, right = np.nonzero(block.scores > -np.inf)
                scores.append(block.scores[left, right])
                faces.append(np.array([rows[block.rows][left], rows[block.columns][right]]))
    joined, pairs = np.concatenate(scores), np.hstack(faces)
    joined[~present[pairs].all(axis=0)] = -np.inf
    ascending = np.argsort(joined)
    return Genuine(joined[ascending], *pairs[:, ascending].astype(np.int64))


def _people_at(
    left: IntArray, right: IntArray, found: IntArray, chosen: IntArray | None, places: IntArray
) -> IntArray:
    rows, columns = np.divmod(found[places if chosen is None else chosen[places]], len(right))
    return np.array([left[rows], right[columns]])


def _share_out(
    scores: FloatArray,
    rows: IntArray,
    columns: IntArray,
    people: IntArray,
    tallies: Mapping[Tally, bool],
) -> None:
    """Give each subset its high scores of a block. `tallies` says which of them hold all of it."""
    flat, locate = scores.ravel(), partial(_people_at, people[rows], people[columns])
    floor = min((tally.floor for tally in tallies if tally.floor > -np.inf), default=np.inf)
    found = np.flatnonzero(flat > floor)
    high = flat.take(found)
    for tally, whole in tallies.items():
        if tally.floor == -np.inf:
            own = np.flatnonzero(tally.subset.matrix(rows, columns) & (scores > -np.inf))
            tally.add(flat.take(own), partial(locate, own, None))
        elif whole:
            tally.add(high, partial(locate, found, None))
        else:
            chosen = np.flatnonzero(tally.subset.matrix(rows, columns).take(found))
            tally.add(high.take(chosen), partial(locate, found, chosen))


def _blocks(present: BoolArray, subsets: list[Subset]) -> list[IntArray]:
    """Put like faces together, so that most blocks lie wholly inside or outside most subsets."""
    cells = np.zeros(len(present), np.int64)
    for subset in subsets:
        if len(subset.table) <= _FEW_KINDS:
            cells = np.unique(cells * _FEW_KINDS + subset.kinds, return_inverse=True)[1]
    cells[np.bincount(cells)[cells] < _BLOCK // 8] = -1
    faces = (np.flatnonzero(present & (cells == cell)) for cell in np.unique(cells[present]))
    return [block for rows in faces for block in np.array_split(rows, -(-len(rows) // _BLOCK))]


def _sweep(
    embeddings: Embeddings, present: BoolArray, people: IntArray, tallies: list[Tally]
) -> None:
    blocks, faces = _blocks(present, [tally.subset for tally in tallies]), int(present.sum())
    held = [[np.unique(tally.subset.kinds[rows]) for tally in tallies] for rows in blocks]
    buffer = np.empty(min(_BLOCK, faces) ** 2, np.float32)
    matmul = matmul_for(faces * embeddings.size // 2)
    with progress("Comparing", faces * (faces - 1) // 2, "pairs") as advance:
        for i, rows in enumerate(blocks):
            left = embeddings[rows]
            for j, columns in enumerate(blocks[i:], i):
                met = {
                    tally: bool(cells.all())
                    for tally, down, across in zip(tallies, held[i], held[j], strict=True)
                    if (cells := tally.subset.table[down[:, None], across]).any()
                }
                if met:
                    scores = buffer[: len(rows) * len(columns)].reshape(len(rows), -1)
                    matmul(left, embeddings[columns].T, out=scores)
                    _blank(scores, people[rows], people[columns], diagonal=i == j)
                    _share_out(scores, rows, columns, people, met)
                advance(len(rows) * (len(rows) - 1) // 2 if i == j else len(rows) * len(columns))


def _blank(scores: FloatArray, left: IntArray, right: IntArray, diagonal: bool) -> None:
    """Leave only impostor pairs, each once."""
    if diagonal:
        np.putmask(scores, np.tri(len(left), dtype=np.bool_), -np.inf)
    order = np.argsort(right)
    starts, stops = (np.searchsorted(right[order], left, side) for side in ("left", "right"))
    rows = np.repeat(np.arange(len(left)), stops - starts)
    places = np.arange(len(rows)) + (stops - (stops - starts).cumsum())[rows]
    scores[rows, order[places]] = -np.inf


def score_subsets(
    embeddings: Embeddings, identities: IntArray, subsets: Mapping[str, Subset]
) -> dict[str, PairScores]:
    """Score every pair once. A row that is zero or not finite has no face, and matches nothing."""
    if embeddings.ndim != 2 or identities.shape != embeddings.shape[:1]:
        raise ValueError(
            f"expected an identity per embedding, got {identities.shape} and {embeddings.shape}"
        )
    refuse_too_many_pairs(identities)
    embeddings = np.asarray(embeddings, np.float32)
    people, present = np.unique(identities, return_inverse=True)[1], has_face(embeddings)
    genuine = _genuine_pairs(embeddings, present, people)
    tallies = {name: Tally(subset, people, genuine) for name, subset in subsets.items()}
    for tally in tallies.values():
        tally.start(tally.guess_floor(embeddings, present))
    _sweep(embeddings, present, people, list(tallies.values()))
    if misled := [tally for tally in tallies.values() if tally.floor_was_too_high]:
        for tally in misled:
            tally.start(np.float32(-np.inf))
        _sweep(embeddings, present, people, misled)
    return {name: tally.finish() for name, tally in tallies.items()}


def score_pairs(embeddings: Embeddings, identities: IntArray) -> PairScores:
    """Score every pair, with no subsets."""
    return score_subsets(embeddings, identities, {ALL: Subset.everything(len(identities))})[ALL]
