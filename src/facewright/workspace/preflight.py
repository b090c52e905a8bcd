"""Before the graph: check the settings and the source, and pin what DVC cannot see."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from facewright.attributes.labels import pin_labels
from facewright.cleaning.choices import NO_CHOICES_YET, Choices, read_choices
from facewright.errors import UserError
from facewright.files import sha256
from facewright.sources.config import MAIN
from facewright.sources.entries import SCHEMA, UnreachableSourceError
from facewright.sources.listing import list_sources
from facewright.workspace import auto
from facewright.workspace.baseline import baseline_pin
from facewright.workspace.code import code_hash
from facewright.workspace.compose import compose_settings
from facewright.workspace.inputs import (
    find_file,
    named_sources,
    personal_patterns,
    refuse_enclosing,
    rows_of,
    source_locations,
)
from facewright.workspace.layout import STARTER, TEST_SETS, Workspace
from facewright.workspace.named_sets import NOTHING_NAMED, STAGES, pin_sets
from facewright.workspace.opt_ins import opt_ins
from facewright.workspace.pinned import (
    judge_pins,
    judging_packs,
    load_yaml,
    read_listing,
    workspace_pack,
)
from facewright.workspace.places import NOT_REPORTED
from facewright.workspace.settings import Settings, check_settings
from facewright.workspace.teachers import current_teacher

log = logging.getLogger(__name__)

LISTING_CACHE = "listings"
IN_ROUNDS = ("teacher", "clean")


@dataclass(frozen=True)
class Pins:
    """Everything that a run is based on. Making one changes nothing in the pipeline."""

    settings: Settings
    params: dict[str, Any]
    listing: pa.Table
    unreachable: list[str]
    """The place and the problem of each source that is out of reach, and keeps its listing."""
    unreachable_sets: dict[str, str]
    """Likewise for each named test set."""
    labels: pa.Table
    personal: list[str]
    """Patterns of the sources and sheets inside the workspace."""
    resolved: dict[str, Any]


def round_pins(settings: Settings) -> dict[str, Any]:
    """Spell out the rounds for `foreach`. Only later ones depend on students and test sets."""
    contest = settings.model_dump(mode="json", include={"student", "promotion", "clean"})
    rounds: dict[str, Any] = {"1": {"after": "out/gates/raw", "tested": NOTHING_NAMED}}
    tested = TEST_SETS if settings.test_sets else NOTHING_NAMED
    for number in range(2, settings.rounds + 1):
        rounds[str(number)] = {"after": f"out/rounds/{number - 1}", "tested": tested, **contest}
    sets = {name: {"content": "", "pooling": {}} for name in settings.test_sets}
    return {"rounds": rounds, "last": settings.rounds, "tested": tested, "test_sets": sets}


def make_pins(workspace: Workspace, overrides: list[str]) -> Pins:
    """Check the settings, the pack and the source, cheapest first."""
    values = compose_settings(workspace.config.parent, overrides)
    resolved = auto.without_stale(values, load_yaml(workspace.resolved))
    automatic = auto.left_at_auto(values)
    settings = check_settings(auto.fill(values, resolved), overrides, automatic)
    baseline = baseline_pin(workspace)
    sheets = [find_file(workspace, sheet) for sheet in settings.attributes.sheets]
    labels = pin_labels(sheets, settings.attributes)
    choices = _read_choices(workspace)
    attribute_models = _attribute_models(workspace, settings)
    listing, unreachable = _list(workspace, settings)
    sets, unreachable_sets = pin_sets(workspace, settings, lambda: load_yaml(workspace.params))
    pack = workspace_pack(workspace, settings)
    if not workspace.salt.exists():
        raise UserError(
            f"{workspace.salt}: missing, and every id depends on it. "
            "Restore it with `dvc checkout` or `dvc pull`."
        )
    if open_keys := [key for key in automatic if key not in resolved]:
        chosen = auto.choose(values, listing, workspace.salt.read_bytes())
        resolved |= {key: chosen[key] for key in open_keys}
        settings = check_settings(auto.fill(values, resolved), overrides, automatic)

    stages, rounds = load_yaml(STARTER / "pipeline.yaml")["stages"], round_pins(settings)
    if settings.teachers == "current":
        lock = load_yaml(workspace.root / "dvc.lock")
        for number in range(2, settings.rounds + 1):
            rounds["rounds"][str(number)]["current"] = current_teacher(workspace, lock, number)
    pins = {
        **rounds,
        "test_sets": sets,
        "detector": f"sha256-{pack.detector_fingerprint}",
        "recogniser": f"sha256-{pack.recogniser_fingerprint}",
        "attribute_models": attribute_models,
        "judges": judge_pins(judging_packs(workspace, settings)),
        "baseline": baseline,
        "opt_ins": opt_ins(workspace).model_dump(),
        "choices": f"sha256-{choices.sha256}" if len(choices.table) else "none",
        "code": {stage: code_hash(stage) for stage in stages if stage != "preflight"},
        "report": {
            "stages": [
                *stages,
                *(f"{stage}@{number}" for stage in IN_ROUNDS for number in rounds["rounds"]),
                *(f"{stage}@{name}" for stage in STAGES for name in sets),
            ],
            "licences": list(pack.licences),
            "pack": Path(pack.name).name,
            "sources": _describe_sources(settings, listing),
            "settings": settings.model_dump(mode="json", exclude=NOT_REPORTED),
        },
    }
    params = {**settings.model_dump(mode="json"), "pins": pins}
    personal = personal_patterns(workspace, settings, listing)
    return Pins(
        settings, params, listing, unreachable, unreachable_sets, labels, personal, resolved
    )


def _read_choices(workspace: Workspace) -> Choices:
    if workspace.choices.exists():
        return read_choices(workspace.choices)
    if load_yaml(workspace.params).get("pins", {}).get("choices", "none") != "none":
        raise UserError(
            f"{workspace.choices}: missing, though the last run had choices in it. Restore it with "
            "`dvc checkout` or `dvc pull`, or take them all back with a file of just the line "
            f"{NO_CHOICES_YET.strip()}"
        )
    return Choices.none()


def _attribute_models(workspace: Workspace, settings: Settings) -> dict[str, str]:
    hashes: dict[str, str] = {}
    for name, model in settings.attributes.models.items():
        file = find_file(workspace, model)
        try:
            hashes[name] = f"sha256-{sha256(file)}"
        except OSError as error:
            raise UserError(
                f"{file}: {error.strerror}. Give an ONNX file as attributes.models.{name}."
            ) from error
    return hashes


def _describe_sources(settings: Settings, listing: pa.Table) -> list[dict[str, str]]:
    pairs = listing.group_by(["source", "kind"]).aggregate([]).to_pylist()
    kinds = {pair["source"]: pair["kind"] for pair in pairs}
    return [
        {"name": name, "kind": kinds[name], "licence": source.licence, "consent": source.consent}
        for name, source in named_sources(settings).items()
    ]


def _list(workspace: Workspace, settings: Settings) -> tuple[pa.Table, list[str]]:
    """List every source. One that is out of reach keeps its rows, if its path is as it was."""
    sources, parts, unreachable = named_sources(settings), [], []
    for name, location in source_locations(workspace, settings).items():
        refuse_enclosing(workspace, location)
        try:
            parts.append(list_sources({name: location}, workspace.state / LISTING_CACHE))
        except UnreachableSourceError as error:
            params = load_yaml(workspace.params)
            pinned = {**params.get("sources", {}), MAIN: params.get("source", {})}
            if pinned.get(name, {}).get("path") != sources[name].path:
                raise
            if not workspace.listing.exists():
                raise
            parts.append(rows_of(read_listing(workspace.listing), name))
            if not len(parts[-1]):
                raise
            unreachable.append(error.problem)
    # Parquet renames the items of lists, so rows that were read back would be written differently.
    return pa.Table.from_arrays(pa.concat_tables(parts).columns, schema=SCHEMA), unreachable


def warn_if_unreachable(pins: Pins) -> None:
    for problem in [*pins.unreachable, *pins.unreachable_sets.values()]:
        log.warning("%s. Going on with its listing from the last run.", problem)


def refuse_unreachable_sets(pins: Pins, due: Collection[str]) -> None:
    """Stop before any stage has run, if one that is `due` must read a set that is out of reach."""
    for name, problem in pins.unreachable_sets.items():
        if f"test_set@{name}" in due:
            raise UserError(
                f"{problem}, and test_set@{name} has to run. Restore it, or take it out of "
                "test_sets."
            )
