"""Scores a pack, or stored embeddings, on a pair list or on IJB."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from facewright.errors import UserError
from facewright.evaluation.benchmark_faces import BenchmarkFaces, Embedded
from facewright.evaluation.config import EvaluateConfig, Pooling
from facewright.evaluation.ijb import score_ijb
from facewright.evaluation.ijb_lists import read_ijb
from facewright.evaluation.pair_lists import read_pair_list
from facewright.evaluation.pair_photos import pair_faces
from facewright.evaluation.pairs import score_pair_list
from facewright.evaluation.result import Result
from facewright.evaluation.templates import pool_templates
from facewright.files import atomic
from facewright.jobs.listed_vectors import pair_vectors, saving, stored_vectors
from facewright.models.packs import Pack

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


def _credited(result: Result, model: Pack | Stored) -> Result:
    about = (
        {"models": model.name, "recogniser": model.recogniser_fingerprint}
        if isinstance(model, Pack)
        else {"models": str(model.file)}
    )
    return replace(result, about=about | result.about)


def evaluate_pairs(
    pairs: Path,
    model: Pack | Stored,
    images: Path | None = None,
    *,
    flip: bool = False,
    aligned: bool | None = None,
    config: EvaluateConfig = _CONFIG,
    workers: int | None = None,
) -> Result:
    """Score a model on a pair list: a text file, a .bin, or CFP's or RFW's folder."""
    listed = read_pair_list(pairs)
    if isinstance(model, Pack):
        faces = _embed(pair_faces(listed, images, aligned), model, flip, workers)
    else:
        faces = pair_vectors(listed, model.file, model.paths, model.mirrored)
    return _credited(score_pair_list(listed, faces, config), model)


def evaluate_ijb(
    root: Path,
    model: Pack | Stored,
    *,
    pooling: Pooling = _POOLING,
    save: Path | None = None,
    config: EvaluateConfig = _CONFIG,
    workers: int | None = None,
) -> Result:
    """Score a model on IJB-B or IJB-C. `save` is a new .npy file for the faces' vectors."""
    if save and save.exists():
        raise UserError(f"{save}: already exists, and is left as it is. Choose a new file.")
    protocol = read_ijb(root)
    count = len(protocol.faces)
    if isinstance(model, Pack):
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
    return _credited(score_ijb(protocol, templates, config), model)
