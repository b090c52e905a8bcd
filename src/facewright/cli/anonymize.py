"""The `anonymize` command."""

import os
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from facewright.anonymize.config import HOW_TO_TRAIN, Identity, Method
from facewright.cli.one_shot import Workers
from facewright.cli.output import AsJson, Models, short, show
from facewright.errors import UserError

if TYPE_CHECKING:
    from facewright.anonymize.outcome import Look
    from facewright.jobs.anonymize import Anonymized

_TRACKED = ("method", "identity", "pseudonymisation", "key_fingerprint", "detector", "recogniser")


def _clock(seconds: float) -> str:
    minutes, hundredths = divmod(round(seconds * 100), 6000)
    return f"{minutes}:{hundredths / 100:05.2f}"


def _times(looks: "Iterator[Look]") -> str:
    spans = [
        "-".join(dict.fromkeys([_clock(look.start), _clock(look.end)]))
        for look in looks
        if look.start is not None and look.end is not None
    ]
    return f" ({', '.join(spans)})" if spans else ""


def _printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)


def _lines(result: "Anonymized", by_default: bool) -> Iterator[tuple[str, str]]:
    from facewright.anonymize.outcome import MEANINGS

    facts = result.to_json()

    def counted(key: str) -> str:
        return f"{facts[key]:,} {key[:-1] if facts[key] == 1 else key}"

    if result.written:
        files = " and ".join(counted(key) for key in ("photos", "videos") if facts[key])
        yield "Covered", f"{counted('faces')} in {files}, by {facts['method']}"
        if facts["bodies"]:
            yield "Bodies", f"{facts['bodies']:,} replaced"
        if facts["filled_instead"]:
            yield "Filled", f"{facts['filled_instead']:,} of them instead, at least in part"
        yield "Written", _printable(short(result.out))
    if facts["pseudonymisation"]:
        yield "Identities", f"pseudonymisation, not anonymity, by {facts['key_fingerprint']}"
    elif facts["identity"]:
        yield "Identities", "unlinkable: a fresh one for each face or track"
    elif by_default:
        yield "New faces", f"need a generator: {HOW_TO_TRAIN}"
    yield "Detector", facts["detector"]
    if facts["recogniser"]:
        yield "Recogniser", facts["recogniser"]
    for task, done in result.files.items():
        if done.held_back:
            yield "Held back", f"{_printable(task.name)}: {done.held_back}"
    for task, done in result.written.items():
        for concern, looks in groupby(done.looks, lambda look: look.concern):
            yield "Look at", f"{_printable(task.output)}: {MEANINGS[concern]}{_times(looks)}"


def anonymize(
    source: Annotated[
        Path, typer.Argument(metavar="IN", help="A photo, a video, or a folder of either.")
    ],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new file, or a new folder.")],
    method: Annotated[
        Method | None,
        typer.Option(
            help="By default the generator's, or fill. Blur and pixelation leave more to recognise."
        ),
    ] = None,
    generator: Annotated[
        Path | None, typer.Option(metavar="DIR", help="What `train-deid` wrote, to draw new faces.")
    ] = None,
    identity: Annotated[
        Identity,
        typer.Option(
            help="A fresh one for each face or track, or by rotation the same for each person, "
            "which is pseudonymisation."
        ),
    ] = "unlinkable",
    key: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A secret that keeps the pseudonyms between commands."),
    ] = None,
    rotation_version: Annotated[
        int | None, typer.Option(metavar="1-10", help="Other pseudonyms from the same key.")
    ] = None,
    masks: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A PNG of silhouettes for each photo, to replace bodies."),
    ] = None,
    consented: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PHOTO", help="A photo, or a folder of photos, of someone to leave visible."
        ),
    ] = None,
    allow_no_face: Annotated[
        bool, typer.Option("--allow-no-face", help="Also write files in which no face is found.")
    ] = False,
    detector: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A CenterFace ONNX file, in place of the pack's."),
    ] = None,
    models: Models = None,
    calibration: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="What `embed` wrote for labelled photos, to derive thresholds from."
        ),
    ] = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Hide every face in a photo, a video or a folder.

    Removes metadata, holds back files in which it finds no face, and lists what deserves a look.
    Hair, bodies, voices, surroundings and faces that it does not find stay as they are.

    \b
    Examples:
      facewright anonymize street.mp4 safe.mp4
      facewright anonymize ~/photos safe --method blur --consented ana.jpg
      facewright anonymize interview.mp4 safe.mp4 --generator G
    """
    from facewright.jobs.anonymize import anonymize as run

    result = run(
        source,
        out,
        method,
        generator=generator,
        identity=identity,
        key=key,
        rotation_version=rotation_version,
        masks=masks,
        models=models,
        detector=detector,
        consented=consented or (),
        calibration=calibration,
        allow_no_face=allow_no_face,
        workers=workers,
    )
    show(as_json, result.to_json(), _lines(result, method is None))
    if not result.written:
        raise UserError(f"{source}: nothing was written, as every file was held back.")
    if os.environ.get("MLFLOW_TRACKING_URI"):
        from facewright.lineage.one_shot import one_shot_run

        facts = result.to_json()
        with one_shot_run("anonymize") as tracked:
            tracked.log_params({name: facts[name] for name in _TRACKED})
            counts = {name: value for name, value in facts.items() if type(value) is int}
            tracked.log_metrics(counts | {of: len(facts[of]) for of in ("held_back", "review")})
