"""Hides the faces in a photo, a video or a folder of them."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_args

from facewright.anonymize.config import Identity, Method
from facewright.anonymize.files import Task, folder_tasks, single_task
from facewright.anonymize.new_faces import Rotation
from facewright.anonymize.outcome import Outcome
from facewright.anonymize.photo import anonymize_photo
from facewright.anonymize.setup import Setup, choose_setup, load_tools
from facewright.deid.config import MOST_VERSIONS
from facewright.deid.targets import fresh_secrets
from facewright.destination import new_folder, refuse_inside, refuse_unfit
from facewright.errors import UserError
from facewright.parallel import cores, map_chunks
from facewright.progress import progress
from facewright.workspace.key import fingerprint, read_key


@dataclass(frozen=True)
class Anonymized:
    """What a job did, by the path of each input within the source."""

    setup: Setup
    out: Path
    files: dict[Task, Outcome]

    @property
    def written(self) -> dict[Task, Outcome]:
        """The files that have an output."""
        return {task: done for task, done in self.files.items() if not done.held_back}

    def to_json(self) -> dict[str, Any]:
        """Give the counts, and everything that was held back or deserves a look."""
        written, setup = self.written, self.setup
        identity = "rotation" if setup.rotation else "unlinkable"
        return {
            "method": setup.method,
            "identity": identity if setup.generator else None,
            "pseudonymisation": setup.rotation is not None,
            "key_fingerprint": setup.rotation and fingerprint(setup.rotation.key),
            "detector": setup.detector_name,
            "recogniser": setup.recogniser and setup.recogniser.name,
            "out": str(self.out) if written else None,
            "photos": sum(task.kind == "photo" for task in written),
            "videos": sum(task.kind == "video" for task in written),
            "frames": sum(done.frames for done in written.values()),
            "faces": sum(done.covered for done in written.values()),
            "filled_instead": sum(done.filled for done in written.values()),
            "bodies": sum(done.bodies for done in written.values()),
            "left_visible": sum(done.left_visible for done in written.values()),
            "held_back": [
                {"path": task.name, "reason": done.held_back}
                for task, done in self.files.items()
                if done.held_back
            ],
            "review": [
                {"path": task.name, "output": task.output, **look._asdict()}
                for task, done in written.items()
                for look in done.looks
            ],
        }


def _attempt(setup: Setup, source: Path, out: Path, threads: int, task: Task) -> Outcome:
    """Treat one file. What is wrong with it holds back that file alone."""
    tools = load_tools(setup, task.name)
    try:
        if task.kind == "photo":
            return anonymize_photo(source / task.name, out / task.output, tools)
        if task.kind == "video" and setup.masks:
            return Outcome(held_back="masks serve photos only; hide its faces without --masks")
        if task.kind == "video":
            from facewright.anonymize.video import anonymize_video

            return anonymize_video(source / task.name, out / task.output, tools, threads)
    except UserError as error:
        return Outcome(held_back=str(error))
    return Outcome(held_back="not a photo or a video, so it is not copied")


def _attempt_all(
    setup: Setup, source: Path, out: Path, tasks: list[Task], workers: int | None
) -> Iterator[tuple[Task, Outcome]]:
    """Spread photos over processes, and each video's frames over threads."""
    attempt = partial(_attempt, setup, source.absolute(), out.absolute(), workers or cores())
    photos = [task for task in tasks if task.kind == "photo"]
    with progress("Hiding faces", len(photos), "photos") as advance:
        for task, outcome in zip(photos, map_chunks(attempt, photos, workers), strict=True):
            advance(1)
            yield task, outcome
    yield from ((task, attempt(task)) for task in tasks if task.kind != "photo")


def _rotation(identity: Identity, key: Path | str | None, version: int | None) -> Rotation | None:
    if identity not in get_args(Identity):
        raise UserError(
            f"{identity}: not a kind of identity for photos and videos. Choose unlinkable or "
            "rotation. An identity for each labelled person is what a workspace's release gives."
        )
    if identity == "unlinkable":
        if key is not None or version is not None:
            raise UserError(
                "A key and its version serve --identity rotation. Add that, or drop them."
            )
        return None
    if version is not None and not 1 <= version <= MOST_VERSIONS:
        raise UserError(f"--rotation-version {version}: give one from 1 to {MOST_VERSIONS}.")
    return Rotation(fresh_secrets(1)[0] if key is None else read_key(Path(key)), version or 1)


def anonymize(
    source: Path | str,
    out: Path | str,
    method: Method | None = None,
    *,
    generator: Path | str | None = None,
    identity: Identity = "unlinkable",
    key: Path | str | None = None,
    rotation_version: int | None = None,
    masks: Path | str | None = None,
    models: str | None = None,
    detector: Path | str | None = None,
    consented: Sequence[Path | str] = (),
    calibration: Path | str | None = None,
    allow_no_face: bool = False,
    workers: int | None = None,
) -> Anonymized:
    """Hide every face in `source`, and write the result to `out`, which must be new.

    `method` is by default the `generator`'s, or without one `fill`. `key` is the file of a
    rotation's key; without it the pseudonyms hold for this call alone. `masks` holds a PNG of
    silhouettes for each photo, for a generator of bodies.
    `detector` is a CenterFace ONNX file. `consented` are photos, or folders of photos, of people to
    leave visible. `calibration` is what `embed` wrote for labelled photos with the same models.
    A file that is held back raises nothing: the result lists it.
    """
    source, out = Path(source), Path(out)
    if source.is_dir():
        refuse_inside(out, [source])
        refuse_unfit(out)
        tasks = folder_tasks(source)
    else:
        tasks = [single_task(source, out)]
    references = [Path(path) for path in consented]
    for path in references:
        # An empty argument, as from a variable that is not set, names the current folder.
        if path.is_dir() and source.resolve().is_relative_to(path.resolve()):
            raise UserError(
                f"{path.resolve()}: holds the input, so everyone in it would count as having "
                "consented. Give --consented a folder with only the photos of those who have."
            )
    setup = choose_setup(
        method,
        models,
        Path(detector) if detector else None,
        references,
        Path(calibration) if calibration else None,
        allow_no_face,
        None if generator is None else Path(generator),
        _rotation(identity, key, rotation_version),
        None if masks is None else Path(masks),
    )
    if source.is_dir():
        is_new = not out.exists()
        with new_folder(out) as (folder, _):
            files = dict(_attempt_all(setup, source, folder, tasks, workers))
        if is_new and all(done.held_back for done in files.values()):
            shutil.rmtree(out.resolve())
    else:
        files = dict(_attempt_all(setup, source.parent, out.parent, tasks, workers))
    return Anonymized(setup, out, {task: files[task] for task in tasks})
