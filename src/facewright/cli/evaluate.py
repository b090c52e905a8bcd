"""`evaluate pairs` and `evaluate ijb`, and the output that all evaluations share."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from facewright.cli.one_shot import Workers
from facewright.cli.output import AsJson, Models, short, show
from facewright.destination import new_folder, refuse_unfit

if TYPE_CHECKING:
    from facewright.evaluation.result import Result

Lines = list[tuple[str, str]]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A new folder in which to save the result.")
]
Mirrored = Annotated[
    bool,
    typer.Option("--mirrored", help="Each row of E.npy is a face's vector, then its mirror's."),
]


def estimate_line(result: "Result", name: str) -> str:
    """Write a share with its interval, or say why it was not measured."""
    found = result.estimates[name]
    if isinstance(found, str):
        return found
    return f"{found.value:.2%} ({found.low:.2%} to {found.high:.2%})"


def finish(result: "Result", out: Path | None, as_json: bool, lines: Lines) -> None:
    """Save a result in the new folder `out`, print it, and log it where MLflow is set up."""
    from facewright.evaluation.result import RESULT

    if out:
        with new_folder(out) as (folder, _):
            result.save(folder / RESULT)
    show(as_json, result.to_json(), lines + ([("Saved", short(out / RESULT))] if out else []))
    if os.environ.get("MLFLOW_TRACKING_URI"):
        from facewright.lineage.one_shot import log_result

        log_result(result)


def _lines(result: "Result", titles: dict[str, str]) -> Lines:
    """Give a line for each estimate that is at one of these names, or just under it."""
    return [
        (f"{title} {name[len(prefix) + 1 :]}".strip(), estimate_line(result, name))
        for prefix, title in titles.items()
        for name in result.estimates
        if prefix in (name, name.rpartition("/")[0])
    ]


def _footer(result: "Result", options: tuple[str, ...]) -> Lines:
    counts, about = result.figures, result.about
    failed = [f"{counts[name]:,} {name[7:]}" for name in counts if name.startswith("failed_")]
    causes = [f"{counts[name]:,} {name[9:]}" for name in counts if name.startswith("failures/")]
    genuine, impostor = counts["genuine_pairs"], counts["impostor_pairs"]
    return [
        ("Intervals", f"{result.confidence:.0%}, from resampling {counts['people']:,} people"),
        ("Pairs", f"{genuine:,} genuine and {impostor:,} impostor, of {about['test_set']}"),
        ("Failed", ", ".join(failed) + (f" ({', '.join(causes)})" if causes else "")),
        ("Options", ", ".join(f"{name.replace('_', ' ')}: {about[name]}" for name in options)),
        ("Models", about["models"]),
    ]


def _check(out: Path | None, embeddings: Path | None, needs_it: bool, excludes_it: bool) -> None:
    if needs_it and not embeddings:
        raise typer.BadParameter("the options that describe E.npy need --embeddings.")
    if excludes_it and embeddings:
        raise typer.BadParameter("--embeddings replaces the options for images. Leave those out.")
    if out:
        refuse_unfit(out)


def pairs(
    pair_list: Annotated[
        Path,
        typer.Option(
            "--pairs",
            metavar="FILE",
            help="A list such as LFW's pairs.txt, an InsightFace .bin, or CFP's or RFW's folder.",
        ),
    ],
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder of photos; a .bin needs none.")
    ] = None,
    models: Models = None,
    flip: Annotated[
        bool, typer.Option("--flip", help="Add the mirror image's vector, as InsightFace does.")
    ] = False,
    aligned: Annotated[
        bool | None,
        typer.Option(help="Whether the images are aligned crops. By default only a .bin's are."),
    ] = None,
    embeddings: Annotated[
        Path | None,
        typer.Option(metavar="E.npy", help="In place of images: two rows a pair, or `embed`'s."),
    ] = None,
    paths: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The photo of each row of E.npy.")
    ] = None,
    mirrored: Mirrored = False,
    out: Out = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Verification accuracy on LFW, CFP, CPLFW, CALFW, RFW, a .bin or your own pairs.

    \b
    Examples:
      facewright evaluate pairs --images lfw --pairs pairs.txt
      facewright evaluate pairs --pairs agedb_30.bin --flip
      facewright evaluate pairs --images rfw/test/data --pairs rfw/test/txts
    """
    for_images = bool(images or models or flip) or aligned is not None
    _check(out, embeddings, bool(paths or mirrored), for_images)
    from facewright.jobs.evaluate_lists import Stored, evaluate_pairs
    from facewright.models.packs import find_pack

    model = Stored(embeddings, mirrored, paths) if embeddings else find_pack(models)
    result = evaluate_pairs(pair_list, model, images, flip=flip, aligned=aligned, workers=workers)
    groups = [name for name in result.estimates if name.endswith("/accuracy")]
    titles = {"accuracy": "Accuracy"} | {name: f"  {name.split('/')[1]}" for name in groups}
    titles |= {"fairness/std": "  their deviation", "tar_at_far": "TAR at FAR"}
    finish(result, out, as_json, _lines(result, titles) + _footer(result, ("flip",)))


def ijb(
    root: Annotated[
        Path,
        typer.Option(
            metavar="DIR", help="Holds meta/ (InsightFace's layout) or NIST's protocols/."
        ),
    ],
    models: Models = None,
    embeddings: Annotated[
        Path | None,
        typer.Option(metavar="E.npy", help="In place of the images: a row for each listed face."),
    ] = None,
    mirrored: Mirrored = False,
    flip: Annotated[bool, typer.Option(help="Add the mirror image's vector.")] = True,
    norm: Annotated[bool, typer.Option(help="Weight a face by its vector's length.")] = True,
    detector_score: Annotated[bool, typer.Option(help="Weight it by its detector score.")] = True,
    save_embeddings: Annotated[
        Path | None,
        typer.Option(metavar="E.npy", help="Keep the faces' vectors, to score them again."),
    ] = None,
    out: Out = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """1:1 verification and open-set 1:N identification on IJB-B or IJB-C.

    \b
    Examples:
      facewright evaluate ijb --root ijb/IJBC --models model.onnx
      facewright evaluate ijb --root ijb/IJBC --embeddings E.npy --mirrored --no-norm
    """
    _check(out, embeddings, mirrored, bool(models or save_embeddings))
    if out and save_embeddings and save_embeddings.resolve().is_relative_to(out.resolve()):
        raise typer.BadParameter("--save-embeddings must be outside --out, which holds no faces.")
    from facewright.evaluation.config import Pooling
    from facewright.jobs.evaluate_lists import Stored, evaluate_ijb
    from facewright.models.packs import find_pack

    model = Stored(embeddings, mirrored) if embeddings else find_pack(models)
    pooling = Pooling(flip=flip, norm=norm, detector_score=detector_score)
    result = evaluate_ijb(root, model, pooling=pooling, save=save_embeddings, workers=workers)
    titles = {"tar_at_far": "TAR at FAR", "rank": "Rank", "tpir_at_fpir": "TPIR at FPIR"}
    options = tuple(Pooling.model_fields)
    finish(result, out, as_json, _lines(result, titles) + _footer(result, options))
