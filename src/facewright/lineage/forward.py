"""From a photo or a person, on to every dataset, model and release that they reached."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from facewright.data.ids import content_id, identity_id
from facewright.errors import UserError
from facewright.files import sha256
from facewright.lineage.backward import describe_run, title_of
from facewright.lineage.fates import Wanted, fates_in, name_others, open_manifest
from facewright.lineage.history import History
from facewright.lineage.steps import SALT, Step, Version
from facewright.lineage.store import MissingError
from facewright.reports.lineage import Fate, Journey, Reached, Stay
from facewright.sources.names import exact_label, tidy_path

_USES = {"train": "trained on", "validation": "validated on", "test": "tested on"}
_LEARNT = _USES["train"]
_SHAPING = ("teacher", "generator")
"""The models that shape what follows them. The audit's only judge it."""


def _data_key(version: Version) -> tuple[str, ...]:
    """Versions that differ only after cleaning did the same with every photo."""
    return tuple(x.key for x in version.behind(*_cleaning(version)).steps.values())


def _cleaning(version: Version) -> list[str]:
    kinds = ("ingest", "split", "clean", "deduplicate")
    return [step.name for step in version.steps.values() if step.kind in kinds]


def _uses(step: Step, fates: list[Fate]) -> Iterator[str]:
    """Say what a step did with each face that it took."""
    number = step.name.partition("@")[2]
    stage = f"clean@{int(number) - 1}" if step.kind == "teacher" else "deduplicate"
    for fate in fates:
        decision = next((x for x in fate.decisions if x.stage == stage), None)
        if step.product == "faces":
            yield "holds" if not fate.no_face else "lists"
        elif decision and step.product in ("dataset", "release"):
            if decision.kept:
                yield "holds" if step.product == "dataset" else "holds, de-identified,"
        elif decision and decision.verified and fate.role:
            roles = {"model": _USES, "teacher": ("train", "validation")}.get(step.product or "")
            if fate.role in (roles or ["train"]):
                yield _USES[fate.role]


def _follow(
    history: History, version: Version, fates: list[Fate], all_of: dict[str, Reached]
) -> None:
    """Add what these faces reached: in themselves, or through a model that had learnt from them."""
    carriers: dict[str, Reached] = {}
    for name, (_, made) in history.borrowed(version).items():
        if (model := all_of.get(made.hash)) and (_LEARNT in model.uses or model.through):
            carriers[name] = model
    for step in filter(lambda step: step.product, version.steps.values()):
        uses = list(_uses(step, fates))
        behind = version.behind(step.name).steps
        through = [carrier.hash for name, carrier in carriers.items() if name in behind]
        if not uses and not through:
            continue
        new = Reached(step.product or "", title_of(history, step), step.hash)
        reached = all_of.setdefault(step.hash, new)
        reached.uses |= {use: uses.count(use) for use in uses}
        reached.through = list(dict.fromkeys([*reached.through, *through]))
        made_of = [x.hash for x in behind.values() if x is not step and x.hash in all_of]
        reached.after = list(dict.fromkeys([*reached.after, *made_of, *through]))
        reached.versions.append(version.id)
        if _LEARNT in uses and step.product in _SHAPING:
            carriers[step.name] = reached


def _journey(history: History, title: str, wanted: Callable[[Version], Wanted]) -> Journey:
    versions = [x.version for x in history.versions.values() if "ingest" in x.version.steps]
    distinct = {_data_key(version): version for version in versions}

    def look_in(version: Version) -> list[Fate] | None:
        with suppress(MissingError):
            return fates_in(history.store, version, wanted(version))
        return None

    with ThreadPoolExecutor(os.cpu_count()) as pool:  # Arrow decodes without the GIL
        found = dict(zip(distinct, pool.map(look_in, distinct.values()), strict=True))
    names: dict[str, str] = {}
    for key, version in distinct.items():
        name_others(history.store, version, found[key] or [], names)
    journey, reached = Journey(title), dict[str, Reached]()
    for version in versions:
        run, fates = describe_run(history, history.versions[version.id]), found[_data_key(version)]
        if fates is None:
            journey.unread.append(run)
        elif fates:
            journey.versions.append(Stay(run, fates))
        _follow(history, version, fates or [], reached)
    journey.reached = list(reached.values())
    return journey


def _refuse_unknown(history: History, journey: Journey, advice: str) -> Journey:
    if journey.versions:
        return journey
    if lost := [run.version for run in journey.unread if not run.pruned]:
        advice = (
            f"The data of {len(lost)} of them, such as {lost[-1]}, is neither here nor in the "
            "remote. Set storage.remote, or push from where they were made."
        )
    raise UserError(
        f"{journey.title}: found in none of the {len(history.versions)} recorded versions. {advice}"
    )


def trace_person(history: History, label: str) -> Journey:
    """Follow the photos with this label, and those that cleaning gave to it."""

    def wanted(version: Version) -> Wanted:
        salt = history.store.file(SALT, version.files[SALT]).read_bytes()
        return Wanted(person=identity_id(salt, exact_label(label)))

    advice = "Give the label exactly as out/dataset/decisions.csv has it."
    return _refuse_unknown(history, _journey(history, label, wanted), advice)


def trace_photo(history: History, photo: str) -> Journey:
    """Follow a photo by its content, so under every name that it has had, and its copies too."""
    contents, faces = set(), set()
    if (file := Path(photo).expanduser()).is_file():
        contents.add(content_id(sha256(file)))
    raw = {run.version.files.get("out/faces"): run.version for run in history.versions.values()}

    def at_path(version: Version) -> list[dict[str, int]]:
        with suppress(MissingError):
            manifest = open_manifest(history.store, version)
            rows = manifest.with_texts("path", [tidy_path(photo)])
            return manifest.take(rows, ["content_id", "face_id"])
        return []

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for rows in pool.map(at_path, [version for digest, version in raw.items() if digest]):
            contents |= {row["content_id"] for row in rows if row["content_id"]}
            faces |= {row["face_id"] for row in rows if not row["content_id"]}
    advice = "Give the photo's file, or its path as out/dataset/decisions.csv has it."
    if not contents and not faces:
        contents.add(-1)  # no photo's, so that the versions that cannot be read are still found
    journey = _journey(history, photo, lambda _: Wanted(contents=contents, faces=faces))
    return _refuse_unknown(history, journey, advice)
