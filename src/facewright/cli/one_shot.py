"""Commands that do one job on the user's own files, with no workspace and no server."""

import os
from pathlib import Path
from typing import Annotated

import typer

from facewright.cli.output import AsJson, Models, show

Workers = Annotated[int | None, typer.Option(min=1, help="Processes. By default, one per core.")]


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
    if os.environ.get("MLFLOW_TRACKING_URI"):
        from facewright.lineage.one_shot import log_one_shot

        log_one_shot("embed", pack, result.to_json())
