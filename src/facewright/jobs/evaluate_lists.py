"""Scores a pack, or stored embeddings, on a pair list or on IJB."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from facewright.errors import UserError
from facewright.evaluation.benchmark_faces import BenchmarkFaces, Embedded
from facewright.evaluation.config import EvaluateConfig, Pooling
from facewright.evaluation.ijb import score_ijb
from facewright.evaluation.ijb_lists import IjbProtocol, read_ijb
from facewright.evaluation.pair_lists import PairList, read_pair_list
from facewright.evaluation.pair_photos import pair_faces
from facewright.evaluation.pairs import score_pair_list
from facewright.evaluation.result import Result
from facewright.evaluation.templates import pool_templates
from facewright.files import atomic
from facewright.jobs.listed_vectors import pair_vectors, saving, stored_vectors
from facewright.models.packs import Pack

if TYPE_CHECKING:
    from facewright.data.faceset import FaceSet
    from facewright.sources.locations import Location

_CONFIG, _POOLING = EvaluateConfig(), Pooling()


@dataclass(frozen=True)
class Stored:
    """Embeddings that were made earlier, by any model."""

    file: Path
    mirrored: bool = False
    """Each row holds a face's vector and then its mirror image's."""
    paths: Path | None = None
    """For a pair list: a file that names each row's photo."""


def _embed(
    faces: BenchmarkFaces, pack: Pack, flip: bool, workers: int | None
) -> Iterator[Embedded]:
    from facewright.evaluation.embedding import embed_benchmark  # loads OpenCV and ONNX Runtime

    return embed_benchmark(faces, pack, flip, workers)


def _remaining(
    trained_on: "FaceSet | Location",
    protocol: PairList | IjbProtocol,
    faces: BenchmarkFaces,
    pack: Pack,
    workers: int | None,
) -> dict[str, float]:
    from facewright.jobs.overlap import people_of, training_sample
    from facewright.testsets.listed import of_benchmark
    from facewright.testsets.remaining import count_remaining

    sets = [(protocol.name, of_benchmark(protocol, faces))]
    with (
        training_sample(trained_on, pack, workers) as training,
        people_of(sets, pack, workers) as people,
    ):
        return count_remaining(training, people[0], pack.recogniser, workers)


def _credited(result: Result, model: Pack | Stored, overlap: Mapping[str, float]) -> Result:
    about = (
        {"models": model.name, "recogniser": model.recogniser_fingerprint}
        if isinstance(model, Pack)
        else {"models": str(model.file)}
    )
    return replace(result, about=about | result.about).with_overlap(overlap)


def evaluate_pairs(
    pairs: Path,
    model: Pack | Stored,
    images: Path | None = None,
    *,
    flip: bool = False,
    aligned: bool | None = None,
    trained_on: "FaceSet | Location | None" = None,
    config: EvaluateConfig = _CONFIG,
    workers: int | None = None,
) -> Result:
    """Score a model on a pair list: a text file, a .bin, or CFP's or RFW's folder.

    `trained_on` is a pack's training data, whose overlap with the list is then counted.
    """
    listed, overlap = read_pair_list(pairs), {}
    if isinstance(model, Pack):
        photos = pair_faces(listed, images, aligned)
        if trained_on is not None:
            overlap = _remaining(trained_on, listed, photos, model, workers)
        faces = _embed(photos, model, flip, workers)
    else:
        faces = pair_vectors(listed, model.file, model.paths, model.mirrored)
    return _credited(score_pair_list(listed, faces, config), model, overlap)


def evaluate_ijb(
    root: Path,
    model: Pack | Stored,
    *,
    pooling: Pooling = _POOLING,
    save: Path | None = None,
    trained_on: "FaceSet | Location | None" = None,
    config: EvaluateConfig = _CONFIG,
    workers: int | None = None,
) -> Result:
    """Score a model on IJB-B or IJB-C. `save` is a new .npy file for the faces' vectors."""
    if save and save.exists():
        raise UserError(f"{save}: already exists, and is left as it is. Choose a new file.")
    protocol = read_ijb(root)
    count, overlap = len(protocol.faces), {}
    if isinstance(model, Pack):
        if trained_on is not None:
            overlap = _remaining(trained_on, protocol, protocol.faces, model, workers)
        faces = _embed(protocol.faces, model, pooling.flip, workers)
    else:
        nist = protocol.detector_scores is None
        lists = ", then ".join(x.name for x in (protocol.files[1:] if nist else protocol.files[:1]))
        faces = stored_vectors(model.file, count, f"one for each row of {lists}", model.mirrored)
    if save:
        with atomic(save) as partial:
            templates = pool_templates(protocol, saving(faces, partial, count), pooling)
    else:
        templates = pool_templates(protocol, faces, pooling)
    return _credited(score_ijb(protocol, templates, config), model, overlap)
