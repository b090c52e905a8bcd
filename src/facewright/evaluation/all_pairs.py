"""FRUITS accuracy: FNMR at FMR over all pairs, for each subset and each group."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from facewright.arrays import Embeddings, IntArray
from facewright.evaluation.bootstrap import draw_batches, effective_people, rate_estimate
from facewright.evaluation.config import EvaluateConfig
from facewright.evaluation.fairness import disparities
from facewright.evaluation.pair_scores import PairScores
from facewright.evaluation.rates import allowed_errors, curve_rates, rate_key, supported_rates
from facewright.evaluation.resampling import Resampled, Table
from facewright.evaluation.result import ABSENT, TOO_FEW, Curve, Result, fingerprint
from facewright.evaluation.scoring import has_face, score_subsets
from facewright.evaluation.subsets import (
    ALL,
    GROUPED,
    MASKED,
    SYNTHETIC,
    Subset,
    faces_to_mask,
    in_order_of_appearance,
)

OWN = "fnmr_at_fmr"
_PAPERS_PAIRS = 10**5


def all_pairs(
    embeddings: Embeddings,
    identities: IntArray,
    config: EvaluateConfig,
    wanted: Mapping[str, Subset | None] | None = None,
    *,
    photos: ArrayLike = (),
    masked: Embeddings | None = None,
) -> Result:
    """Measure exact error rates at each power of ten of FMR that allows a false match.

    A subset that is None has no labels. `photos` tells these faces from others in the fingerprint.
    `masked` has a row for each of `faces_to_mask(identities)`, embedded under a synthetic mask.
    """
    people = in_order_of_appearance(identities)
    named = {ALL: Subset.everything(len(people)), **(wanted or {})}
    subsets = {name: subset for name, subset in named.items() if subset}
    defined = (part for x in subsets.values() for part in (x.kinds, x.table))
    data = fingerprint(people, photos, list(subsets), *defined)
    scored = score_subsets(embeddings, people, subsets)
    if masked is not None:
        scored |= _with_masks(embeddings, masked, people, subsets.get(MASKED))

    whole, missing = scored[ALL], int(np.count_nonzero(~has_face(embeddings)))
    result = Result("fruits", data, config.confidence, {})
    result.figures.update(faces=len(people), people=len(whole.pairs_per_person))
    result.figures.update(failed_faces=missing, genuine_pairs=len(whole.genuine))
    result.figures.update(impostor_pairs=whole.impostor_pairs)
    thresholds = _thresholds(whole)
    groups = {name: subset.group_of for name, subset in subsets.items() if subset.group_of}
    replicates = _replicates(scored, groups, list(thresholds), config.resamples, data)
    rates = supported_rates(max(whole.impostor_pairs, _PAPERS_PAIRS))
    for name in [*named, SYNTHETIC]:
        if name in scored:
            _add_subset(result, name, scored[name], rates, replicates)
        else:
            result.estimates[f"subsets/{name}"] = ABSENT
    for name in groups:
        _add_group(result, name, scored[name], thresholds, replicates)
    # The highest rates of a very large set have no threshold, though not for want of pairs.
    unheld = set(supported_rates(whole.impostor_pairs)) - set(thresholds)
    rates_at = {"own": rates, "global": [rate for rate in rates if rate not in unheld]}
    for attribute in GROUPED:
        members = {name: scored[name] for name, of in groups.items() if of == attribute}
        _add_fairness(result, attribute, members, rates_at, config.min_group_people)
    result.figures.update(
        {f"threshold/{rate_key(rate)}": at for rate, at in thresholds.items() if at > -np.inf}
    )
    keys = (f"{OWN}/{rate_key(rate)}" for rate in rates)
    headline = {key: result.estimates[f"subsets/{ALL}/{key}"] for key in keys}
    return replace(result, estimates=headline | result.estimates)


def _with_masks(
    embeddings: Embeddings, masked: Embeddings, people: IntArray, real: Subset | None
) -> dict[str, PairScores]:
    chosen, mixed = faces_to_mask(people), np.array(embeddings)
    mixed[chosen] = masked
    bare = ~real.left if real else np.ones(len(people), np.bool_)
    return score_subsets(mixed, people, {SYNTHETIC: Subset.between(chosen & bare, ~chosen & bare)})


def _rates(pairs: PairScores) -> list[float]:
    return supported_rates(pairs.impostor_pairs) if len(pairs.genuine) else []


def _thresholds(pairs: PairScores) -> dict[float, float]:
    """Give the exact threshold at each FMR whose false matches were all kept."""
    allowed = {
        x: allowed_errors(x, pairs.impostor_pairs) for x in supported_rates(pairs.impostor_pairs)
    }
    return {x: float(pairs.highest[at]) for x, at in allowed.items() if at < len(pairs.highest)}


def _replicates(
    scored: Mapping[str, PairScores],
    groups: Mapping[str, str],
    global_rates: list[float],
    resamples: int,
    data: str,
) -> dict[str, Table]:
    """Give (rates, resamples) tables by `SUBSET/FIGURE`. The whole set must come first."""
    parts = defaultdict(list)
    for drawn in draw_batches(len(scored[ALL].pairs_per_person), resamples, data):
        for name, pairs in scored.items():
            resampled = Resampled(pairs, drawn)
            if name == ALL and global_rates and groups:
                shared = resampled.thresholds(global_rates)
            if rates := _rates(pairs):
                parts[f"{name}/{OWN}"].append(resampled.fnmr(resampled.thresholds(rates)))
            if name in groups and global_rates:
                parts[f"{name}/fnmr_at_global"].append(resampled.fnmr(shared))
                parts[f"{name}/fmr_at_global"].append(resampled.fmr(shared))
    return {name: np.hstack(tables) for name, tables in parts.items()}


def _genuine_basis(pairs: PairScores) -> tuple[float, float]:
    """Count the people, and the independent comparisons: n faces give n - 1."""
    faces = (1 + np.sqrt(1 + 8 * pairs.pairs_per_person)) / 2
    return effective_people(pairs.pairs_per_person), float((faces - 1).sum())


def _add_subset(
    result: Result,
    name: str,
    pairs: PairScores,
    rates: list[float],
    replicates: Mapping[str, Table],
) -> None:
    at, genuine, supported = f"subsets/{name}", len(pairs.genuine), _rates(pairs)
    result.figures[f"{at}/genuine_pairs"] = genuine
    result.figures[f"{at}/impostor_pairs"] = pairs.impostor_pairs
    result.figures[f"{at}/people_with_pairs"] = int(np.count_nonzero(pairs.pairs_per_person))
    result.estimates.update({f"{at}/{OWN}/{rate_key(rate)}": TOO_FEW for rate in rates})
    if not supported:
        return
    fnmr, basis = pairs.false_non_matches(supported) / genuine, _genuine_basis(pairs)
    for rate, value, row in zip(supported, fnmr, replicates[f"{name}/{OWN}"], strict=True):
        estimate = rate_estimate(value, row, *basis, result.confidence)
        result.estimates[f"{at}/{OWN}/{rate_key(rate)}"] = estimate
    x = curve_rates(pairs.impostor_pairs)
    curve = Curve(x, (pairs.false_non_matches(x) / genuine).tolist())
    result.curves["det" if name == ALL else f"det/{name}"] = curve


def _add_group(
    result: Result,
    name: str,
    pairs: PairScores,
    thresholds: Mapping[float, float],
    replicates: Mapping[str, Table],
) -> None:
    at, impostors = f"subsets/{name}", pairs.impostor_pairs
    for rate, own in _thresholds(pairs).items():
        matches = np.count_nonzero(pairs.highest > own)
        result.figures[f"{at}/fmr_at_own/{rate_key(rate)}"] = float(matches / impostors)
        if own > -np.inf:
            result.figures[f"{at}/threshold/{rate_key(rate)}"] = own
    strangers = effective_people(pairs.census.impostors_per_person()), float(impostors)
    for row, (rate, threshold) in enumerate(thresholds.items()):
        refused = np.count_nonzero(pairs.genuine <= threshold)
        matches = np.count_nonzero(pairs.highest > threshold)
        for figure, errors, of, basis in (
            ("fnmr_at_global", refused, len(pairs.genuine), _genuine_basis(pairs)),
            ("fmr_at_global", matches, impostors, strangers),
        ):
            resampled = replicates[f"{name}/{figure}"][row]
            result.estimates[f"{at}/{figure}/{rate_key(rate)}"] = (
                rate_estimate(errors / of, resampled, *basis, result.confidence) if of else TOO_FEW
            )


def _add_fairness(
    result: Result,
    attribute: str,
    groups: Mapping[str, PairScores],
    rates_at: Mapping[str, list[float]],
    least: int,
) -> None:
    at = f"fairness/{attribute}"
    if not groups:
        result.estimates[at] = ABSENT
        return
    sized = {x: of for x, of in groups.items() if np.count_nonzero(of.pairs_per_person) >= least}
    result.figures[f"{at}/groups"] = len(sized)
    result.figures[f"{at}/groups_too_small"] = len(groups) - len(sized)
    genuine = [len(pairs.genuine) for pairs in sized.values()]
    for threshold, figure in (("own", OWN), ("global", "fnmr_at_global")):
        for key in map(rate_key, rates_at[threshold]):
            errors = [result.estimates.get(f"subsets/{x}/{figure}/{key}", TOO_FEW) for x in sized]
            for measure, found in disparities(errors, genuine, result.confidence).items():
                result.estimates[f"{at}/{measure}_at_{threshold}/{key}"] = found
