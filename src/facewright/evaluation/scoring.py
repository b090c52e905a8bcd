"""One pass over all pairs of a labelled set, which keeps what every subset's error rates need."""

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache, partial
from itertools import combinations_with_replacement

import numpy as np

from facewright.arrays import BoolArray, Embeddings, FloatArray, IntArray
from facewright.errors import UserError
from facewright.evaluation.pair_scores import PairScores
from facewright.evaluation.subsets import ALL, Subset
from facewright.evaluation.tally import Genuine, Pool, Tally
from facewright.progress import progress
from facewright.similarity.blocks import matmul_for, triangle_blocks

MOST_GENUINE_PAIRS = 100_000_000
_BLOCK, _FEW_KINDS, _BLOCKS_HELD = 2048, 4, 32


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
    shared: Pool,
    partly: Mapping[Tally, Pool],
) -> None:
    """Give a block's high scores to the subsets that hold all of it, or a part."""
    flat, locate = scores.ravel(), partial(_people_at, people[rows], people[columns])
    floors = [tally.floor for tally in (*shared.tallies, *partly) if tally.floor > -np.inf]
    found = np.flatnonzero(flat > min(floors, default=np.inf))
    high = flat.take(found)
    if shared.tallies:
        shared.add(high, partial(locate, found, None))
    for tally, pool in partly.items():
        if tally.floor == -np.inf:
            own = np.flatnonzero(tally.subset.matrix(rows, columns) & (scores > -np.inf))
            pool.add(flat.take(own), partial(locate, own, None))
        else:
            chosen = np.flatnonzero(tally.subset.matrix(rows, columns).take(found))
            pool.add(high.take(chosen), partial(locate, found, chosen))


def _blocks(present: BoolArray, subsets: list[Subset]) -> list[IntArray]:
    """Put like faces together, so that most blocks lie wholly inside or outside most subsets."""
    cells = np.zeros(len(present), np.int64)
    for subset in subsets:
        if len(subset.table) <= _FEW_KINDS:
            cells = np.unique(cells * _FEW_KINDS + subset.kinds, return_inverse=True)[1]
    cells[np.bincount(cells)[cells] < _BLOCK // 8] = -1
    faces = (np.flatnonzero(present & (cells == cell)) for cell in np.unique(cells[present]))
    return [block for rows in faces for block in np.array_split(rows, -(-len(rows) // _BLOCK))]


def _plan(
    blocks: list[IntArray], tallies: list[Tally]
) -> dict[tuple[Tally, ...], list[tuple[int, int, list[Tally]]]]:
    """Group the pairs of blocks by the subsets that hold all of one, and list those with part."""
    held = [[np.unique(tally.subset.kinds[rows]) for tally in tallies] for rows in blocks]
    plan = defaultdict(list)
    for i, j in combinations_with_replacement(range(len(blocks)), 2):
        met = {
            tally: cells.all() and tally.floor > -np.inf
            for tally, down, across in zip(tallies, held[i], held[j], strict=True)
            if (cells := tally.subset.table[down[:, None], across]).any()
        }
        plan[tuple(x for x in met if met[x])].append((i, j, [x for x in met if not met[x]]))
    return plan


def _sweep(
    embeddings: Embeddings, present: BoolArray, people: IntArray, tallies: list[Tally]
) -> None:
    blocks, faces = _blocks(present, [tally.subset for tally in tallies]), int(present.sum())
    buffer = np.empty(min(_BLOCK, faces) ** 2, np.float32)
    matmul = matmul_for(faces * embeddings.size // 2)
    vectors = lru_cache(_BLOCKS_HELD)(lambda block: embeddings[blocks[block]])
    alone = {tally: Pool([tally]) for tally in tallies}
    with progress("Comparing", faces * (faces - 1) // 2, "pairs") as advance:
        for whole, meetings in _plan(blocks, tallies).items():
            shared = Pool(whole)
            for i, j, partly in meetings:
                rows, columns = blocks[i], blocks[j]
                if whole or partly:
                    scores = buffer[: len(rows) * len(columns)].reshape(len(rows), -1)
                    matmul(vectors(i), vectors(j).T, out=scores)
                    _blank(scores, people[rows], people[columns], diagonal=i == j)
                    _share_out(scores, rows, columns, people, shared, {x: alone[x] for x in partly})
                advance(len(rows) * (len(rows) - 1) // 2 if i == j else len(rows) * len(columns))
            shared.flush()
    for pool in alone.values():
        pool.flush()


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
    floors = {tally: tally.guess_floor(embeddings, present) for tally in tallies.values()}
    # A group is also measured at the whole set's thresholds, which may lie under all of its own.
    whole, groups = tallies.get(ALL), [tally for tally in floors if tally.subset.group_of]
    for tally, floor in floors.items():
        tally.start(min(floor, floors[whole]) if whole and tally in groups else floor)
    _sweep(embeddings, present, people, list(floors))
    misled = [tally for tally in floors if tally.floor_was_too_high]
    if whole in misled:
        misled += [tally for tally in groups if tally not in misled]
    if misled:
        for tally in misled:
            tally.start(np.float32(-np.inf))
        _sweep(embeddings, present, people, misled)
    return {name: tally.finish() for name, tally in tallies.items()}


def score_pairs(embeddings: Embeddings, identities: IntArray) -> PairScores:
    """Score every pair, with no subsets."""
    return score_subsets(embeddings, identities, {ALL: Subset.everything(len(identities))})[ALL]
