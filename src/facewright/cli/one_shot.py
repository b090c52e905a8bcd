"""Commands that do one job on the user's own files, with no workspace and no server."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from facewright.cli.output import AsJson, Models, show

if TYPE_CHECKING:
    from facewright.models.packs import Pack

Workers = Annotated[int | None, typer.Option(min=1, help="Processes. By default, one per core.")]


def _track(command: str, pack: "Pack", result: dict[str, Any]) -> None:
    if os.environ.get("MLFLOW_TRACKING_URI"):
        from facewright.lineage.one_shot import log_one_shot

        log_one_shot(command, pack, result)


def embed(
    source: Annotated[
        str, typer.Argument(help="A folder, archive, table, RecordIO file or s3:// prefix.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the results.")],
    models: Models = None,
    aligned: Annotated[
        bool | None,
        typer.Option(help="Whether 112x112 images are aligned crops. By default a sample decides."),
    ] = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Embed the largest face of every photo.

    Writes embeddings.npy and faces.parquet, row for row, and dropped.parquet.

    \b
    Example:
      facewright embed ~/photos --out vectors
    """
    from facewright.ingest.folder import embed_source
    from facewright.models.packs import find_pack

    pack = find_pack(models)
    result = embed_source(source, out, pack, workers, aligned)
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in result.dropped.items())
    lines = [
        ("Embedded", f"{result.faces:,} faces from {result.photos:,} files"),
        ("Dropped", f"{dropped}; see {out / 'dropped.parquet'}" if dropped else "nothing"),
        ("Models", f"{result.models}, {result.dim} dimensions"),
        ("Written", f"{out / 'embeddings.npy'} and {out / 'faces.parquet'}"),
    ]
    show(as_json, result.to_json(), lines)
    _track("embed", pack, result.to_json())


def pairs(
    images: Annotated[Path, typer.Option(metavar="DIR", help="The folder of photos.")],
    pair_list: Annotated[
        Path, typer.Option("--pairs", metavar="FILE", help="A pair list, such as LFW's pairs.txt.")
    ],
    models: Models = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Verification accuracy on a list of pairs, by LFW's ten-fold protocol.

    \b
    Example:
      facewright evaluate pairs --images lfw --pairs pairs.txt
    """
    from facewright.evaluation.pairs import evaluate_pairs
    from facewright.models.packs import find_pack

    pack = find_pack(models)
    result = evaluate_pairs(images, pair_list, pack, workers)
    lines = [
        ("Accuracy", f"{result.accuracy:.2%} (standard deviation {result.accuracy_std:.2%})"),
        *((f"TAR at FAR {rate}", f"{tar:.2%}") for rate, tar in result.tar_at_far.items()),
        ("Pairs", f"{result.genuine_pairs:,} genuine, {result.impostor_pairs:,} impostor"),
        ("No face", f"{result.failed_pairs:,} pairs, counted as errors"),
        ("Models", pack.name),
    ]
    show(as_json, result.to_json() | {"models": pack.name}, lines)
    _track("evaluate pairs", pack, result.to_json())
