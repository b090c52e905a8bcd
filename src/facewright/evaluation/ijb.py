"""IJB-B and IJB-C: 1:1 verification and open-set 1:N identification of pooled templates."""

from functools import partial
from typing import NamedTuple

import numpy as np

from facewright.arrays import Embeddings, FloatArray, IntArray
from facewright.evaluation.config import EvaluateConfig
from facewright.evaluation.identification import Search, identify, search
from facewright.evaluation.ijb_lists import IjbProtocol
from facewright.evaluation.result import ABSENT, Result
from facewright.evaluation.templates import Templates
from facewright.evaluation.trials import Resampling, Scored, pair_cosines, verify
from facewright.similarity.blocks import spans

_POWERS = 6
_MOST_CELLS = 1 << 27
_PAIRS_PER_BLOCK = 1 << 16


class Comparisons(NamedTuple):
    """Every score that a protocol asks for."""

    scores: FloatArray
    """Of the 1:1 pairs, at minus infinity where a template failed to enrol."""
    searches: list[Search]


def _table(vectors: Embeddings, rows: IntArray, columns: IntArray) -> FloatArray:
    left, right = vectors[rows], vectors[columns]
    scores = left @ right.T
    scores[~left.any(axis=1)] = scores[:, ~right.any(axis=1)] = -np.inf
    return scores


def compare_templates(protocol: IjbProtocol, vectors: Embeddings) -> Comparisons:
    """Score the pairs and search the galleries.

    Both set the same probes against the same references, so one matrix product serves them all,
    and costs far less than gathering two vectors for each pair.
    """
    people, probes = protocol.people, protocol.probes
    used = np.zeros((2, len(vectors)), np.bool_)
    for rows in (protocol.pairs[0], *protocol.galleries):
        used[0][rows] = True
    used[1][protocol.pairs[1]] = used[1][probes] = True
    references, queries = map(np.flatnonzero, used)
    if len(references) * len(queries) > _MOST_CELLS:  # a sparse list, unlike IJB's own
        compare = partial(_table, vectors)
        searches = [search(compare, probes, gallery, people) for gallery in protocol.galleries]
        return Comparisons(pair_cosines(vectors, protocol.pairs), searches)
    table = _table(vectors, references, queries)
    row, column = used.cumsum(axis=1) - 1
    scores = np.empty(len(protocol.same), np.float32)
    for span in spans(0, len(scores), _PAIRS_PER_BLOCK):
        first, second = protocol.pairs[:, span]
        scores[span] = table.take(row.take(first) * len(queries) + column.take(second))

    def look_up(gallery: IntArray, some: IntArray) -> FloatArray:
        columns = column[some]
        band = table[:, columns.min() : columns.max() + 1]
        return np.asarray(band[row[gallery]].take(columns - columns.min(), axis=1))

    searches = [search(look_up, probes, gallery, people) for gallery in protocol.galleries]
    return Comparisons(scores, searches)


def score_ijb(protocol: IjbProtocol, templates: Templates, config: EvaluateConfig) -> Result:
    """Measure both protocols. 1:N is absent where the gallery and probe lists are."""
    scores, searches = compare_templates(protocol, templates.vectors)
    by = Resampling(protocol.people, protocol.data, config)
    pairs = verify(scores, protocol.pairs, protocol.same, by, _POWERS)
    absent = Scored({"rank": ABSENT, "tpir_at_fpir": ABSENT}, {}, {})
    galleries = identify(searches, by) if searches else absent
    counts: dict[str, float] = {
        "people": int(protocol.people.max()) + 1,
        "faces": len(protocol.faces),
        "failed_faces": templates.failed_faces,
        **{f"failures/{reason}": count for reason, count in sorted(templates.reasons.items())},
        "templates": len(templates.vectors),
        "failed_templates": int(np.count_nonzero(~templates.vectors.any(axis=1))),
    }
    options = {name: "yes" if on else "no" for name, on in templates.pooling}
    return Result(
        "ijb",
        protocol.data,
        config.confidence,
        pairs.estimates | galleries.estimates,
        counts | pairs.figures | galleries.figures,
        pairs.curves | galleries.curves,
        {"test_set": protocol.name, **options},
    )
