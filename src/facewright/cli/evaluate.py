"""`evaluate pairs` and `evaluate ijb`, and the output that all evaluations share."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from facewright.cli.one_shot import Workers
from facewright.cli.output import AsJson, Models, short, show
from facewright.destination import new_folder, refuse_unfit

if TYPE_CHECKING:
    from facewright.data.faceset import FaceSet
    from facewright.evaluation.result import Result

Lines = list[tuple[str, str]]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A new folder in which to save the result.")
]
Mirrored = Annotated[
    bool,
    typer.Option("--mirrored", help="Each row of E.npy is a face's vector, then its mirror's."),
]
TrainedOn = Annotated[
    str | None,
    typer.Option(
        metavar="SOURCE", help="The model's training data or workspace, to count the overlap."
    ),
]


def training_data(trained_on: str | None) -> "FaceSet | str | None":
    """Give a workspace's training faces. Anything else is a source."""
    from facewright.workspace.layout import Workspace

    if not (trained_on and Workspace(Path(trained_on)).exists()):
        return trained_on
    from facewright.tasks.results import training_faces

    return training_faces(Workspace.open(Path(trained_on)))


def overlap_line(result: "Result", trained_on: str | None) -> tuple[str, str]:
    """Say how many of the model's training people are in the test set, or why that is unknown."""
    from facewright.evaluation.result import REMAINING
    from facewright.reports.benchmarks import remaining_text

    if REMAINING in result.figures:
        return "Overlap", f"{remaining_text(result)} training people match a test person"
    if trained_on:
        return "Overlap", "unknown: too few training people, or the model cannot tell them apart"
    return "Overlap", "unknown without the model's training data (--trained-on)"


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


def _lines(result: "Result", trained_on: str | None) -> Lines:
    from facewright.reports.benchmarks import figure_titles
    from facewright.reports.fruits import figure_text

    lines = [(title, figure_text(result, name)) for name, title in figure_titles(result).items()]
    return [*lines, overlap_line(result, trained_on)]


def _footer(result: "Result", options: tuple[str, ...]) -> Lines:
    counts, about = result.figures, result.about
    failed = [f"{counts[name]:,} {name[7:]}" for name in counts if name.startswith("failed_")]
    causes = [f"{counts[name]:,} {name[9:]}" for name in counts if name.startswith("failures/")]
    genuine, impostor = counts["genuine_pairs"], counts["impostor_pairs"]
    return [
        ("Intervals", f"{result.confidence:.0%}, from resampling {counts['people']:,} people"),
        ("Pairs", f"{genuine:,} genuine and {impostor:,} impostor ({about['test_set']})"),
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
    trained_on: TrainedOn = None,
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
    for_images = bool(images or models or flip or trained_on) or aligned is not None
    _check(out, embeddings, bool(paths or mirrored), for_images)
    from facewright.jobs.evaluate_lists import Stored, evaluate_pairs
    from facewright.models.packs import find_pack

    model = Stored(embeddings, mirrored, paths) if embeddings else find_pack(models)
    result = evaluate_pairs(
        pair_list,
        model,
        images,
        flip=flip,
        aligned=aligned,
        trained_on=training_data(trained_on),
        workers=workers,
    )
    finish(result, out, as_json, _lines(result, trained_on) + _footer(result, ("flip",)))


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
    trained_on: TrainedOn = None,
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
    _check(out, embeddings, mirrored, bool(models or save_embeddings or trained_on))
    if out and save_embeddings and save_embeddings.resolve().is_relative_to(out.resolve()):
        raise typer.BadParameter("--save-embeddings must be outside --out, which holds no faces.")
    from facewright.evaluation.config import Pooling
    from facewright.jobs.evaluate_lists import Stored, evaluate_ijb
    from facewright.models.packs import find_pack

    model = Stored(embeddings, mirrored) if embeddings else find_pack(models)
    pooling = Pooling(flip=flip, norm=norm, detector_score=detector_score)
    result = evaluate_ijb(
        root,
        model,
        pooling=pooling,
        save=save_embeddings,
        trained_on=training_data(trained_on),
        workers=workers,
    )
    options = tuple(Pooling.model_fields)
    finish(result, out, as_json, _lines(result, trained_on) + _footer(result, options))
