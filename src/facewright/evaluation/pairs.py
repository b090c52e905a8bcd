"""Verification on a list of pairs, as LFW and its relatives define it."""

from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from facewright.evaluation.folds import fold_accuracies
from facewright.evaluation.pair_lists import read_pair_list
from facewright.evaluation.rates import rate_key, supported_rates, threshold_at
from facewright.ingest.folder import embed_photos
from facewright.models.packs import Pack


@dataclass(frozen=True)
class PairsResult:
    """A pack's score on a pair list. A rate that the pairs cannot support is absent."""

    accuracy: float
    accuracy_std: float
    """The sample standard deviation over the folds."""
    fold_accuracies: list[float]
    tar_at_far: dict[str, float]
    genuine_pairs: int
    impostor_pairs: int
    photos: int
    failed_photos: dict[str, int]
    """The photos that gave no face, by reason."""
    failed_pairs: int
    """The pairs with such a photo. Each counts as an error."""

    def to_json(self) -> dict[str, Any]:
        """Give the result as plain lists and dicts."""
        return asdict(self)


def evaluate_pairs(
    images: Path, pairs: Path, pack: Pack, workers: int | None = None
) -> PairsResult:
    """Score a pack on the pair list `pairs`, by the central face of each photo under `images`."""
    listed = read_pair_list(pairs, images)
    embeddings, reasons = embed_photos(listed.photos, pack, choose="central", workers=workers)
    failed = (np.count_nonzero(embeddings, axis=1)[listed.pairs] == 0).any(axis=1)
    chunks = np.array_split(listed.pairs, len(listed.pairs) // 8192 + 1)
    scores = np.concatenate([np.vecdot(*embeddings[chunk.T]) for chunk in chunks])
    scores[failed] = -np.inf

    accuracies = fold_accuracies(scores, listed.same, listed.folds)
    genuine, impostors = scores[listed.same], scores[~listed.same]
    return PairsResult(
        accuracy=float(accuracies.mean()),
        accuracy_std=float(accuracies.std(ddof=1)),
        fold_accuracies=accuracies.tolist(),
        tar_at_far={
            rate_key(rate): float(np.mean(genuine > threshold))
            for rate in supported_rates(len(impostors))
            if (threshold := threshold_at(impostors, rate)) is not None
        },
        genuine_pairs=len(genuine),
        impostor_pairs=len(impostors),
        photos=len(listed.photos),
        failed_photos=dict(sorted(Counter(filter(None, reasons)).items())),
        failed_pairs=int(failed.sum()),
    )
