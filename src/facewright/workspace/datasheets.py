"""What an export's datasheet says of the run behind it. No path of a source is in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from facewright.export.config import Part
from facewright.export.datasheet import Provenance, Section, models_section
from facewright.privacy.tables import audit_tables
from facewright.workspace.findings import Findings
from facewright.workspace.graph import StageState
from facewright.workspace.layout import Workspace
from facewright.workspace.preflight import Pins

_PARTS = {
    "train": "The verified faces of the training people. Held-out people are left out, and so are "
    "labels with too few photos to check.",
    "validation": "The verified faces of the people held out to judge students. Do not train on "
    "them.",
    "test": "The verified faces of the people held out for testing. Do not train on them.",
    "all": "Every face that cleaning kept, **held-out and unverified people included**. Before "
    "training, filter on `role` and `verified` in `faces.csv`.",
}
_IDENTITIES = {
    "per_person": "Every person has one new identity, chosen by a secret key.",
    "unlinkable": "Every face has a new identity of its own, and no label joins two faces.",
    "rotation": "Each new identity is a keyed rotation of the real one. **That is "
    "pseudonymisation**: known pairs of an original and its released face can undo it.",
}
_SHARED_LIMITS = [
    "- Labels were cleaned by a model, and some are still wrong. Its errors, and the detector's "
    "misses, may fall unevenly on groups of people.",
    "- Licences and consent are as declared. Facewright has not checked them.",
    "- This is a copy: removing a person from the workspace does not remove them here.",
]


@dataclass(frozen=True)
class Record:
    """The settings, and the up-to-date stages that an export rests on."""

    workspace: Workspace
    pins: Pins
    stages: Mapping[str, StageState]

    def findings(self, stage: str) -> dict[str, Any]:
        """Give a stage's metrics and details together."""
        file = self.workspace.metrics / f"{stage.replace('@', '_')}.json"
        found = Findings.load(file)
        return found.details | found.metrics


def _sources(record: Record, named: bool = True) -> Section:
    columns = [*["name"] * named, "kind", "licence", "consent"]
    sources = record.pins.params["pins"]["report"]["sources"]
    rows = [[source[column] or "not declared" for column in columns] for source in sources]
    return Section("Sources", table=[list(map(str.capitalize, columns)), *rows])


def _models(record: Record) -> Section:
    pins = record.pins.params["pins"]
    pack, licences = pins["report"]["pack"], pins["report"]["licences"]
    return models_section(pack, licences, pins["detector"], pins["recogniser"])


def _cleaning(record: Record) -> Section:
    found, rounds = record.findings("deduplicate"), record.pins.settings.rounds
    promoted = sum(record.findings(f"teacher@{n}")["promoted"] for n in range(2, rounds + 1))
    text = (
        f"CAST kept {found['kept']:,} of {found['inputs']:,} inputs, showing {found['people']:,} "
        "people in all roles together. It kept the main cluster of each label, merged labels of "
        "one person, and removed near copies and training faces that match held-out people. "
        f"Rounds allowed: {rounds}. Students promoted to teacher: {promoted:.0f}."
    )
    if digest := found.get("choices", {}).get("sha256"):
        text += f" A person's choices were applied: SHA-256 `{digest}`."
    rows = [
        (*key.replace("_as/", "/").replace("_", " ").split("/"), count)
        for key, count in found.items()
        if key.startswith(("kept_as/", "dropped/"))
    ]
    return Section("Cleaning", [text], [("Outcome", "Reason", "Inputs"), *rows])


def _audit(record: Record) -> list[Section]:
    found, identity = record.findings("audit"), record.pins.settings.candidate.identity
    verdict = f"The privacy audit's verdict is **{found['verdict']}**."
    if record.findings("release")["opted_in"]:
        verdict += " The faces were released all the same, under an opt-in in `signoffs.jsonl`."
    text = [
        f"A generator replaced the middle of each face. {_IDENTITIES[identity]} Ids are new, and "
        "no name, source path or attribute is included. A crop that failed the check is grey.",
        verdict,
        "\n".join(f"- {reason}" for reason in found["reasons"]),
        *(f"The generator uses {terms}." for terms in record.findings("candidate")["licences"]),
        "Below, every person counts the same, and 95% intervals are in brackets.",
    ]
    tables = (Section(f"Audit: {x.title}", [x.note], x.rows) for x in audit_tables(found))
    return [Section("De-identification and audit", text), *tables]


def _ending(record: Record, outs: Sequence[str], limits: Sequence[str]) -> list[Section]:
    hashes = {out: md5 for stage in record.stages.values() for out, md5 in stage.outs.items()}
    rows = [(f"`{out}`", f"`{hashes[out]}`") for out in outs]
    return [
        Section("Versions", table=[("Output", "Hash in `dvc.lock`"), *rows]),
        Section("Limits", ["\n".join([*limits, *_SHARED_LIMITS])]),
    ]


def dataset_provenance(record: Record, part: Part) -> Provenance:
    """Describe a part of the cleaned dataset."""
    outs = ["out/faces", "out/split.parquet", "out/dataset", "out/described"]
    limits = [
        "- These are real people's faces with their labels: personal data. They were not "
        "de-identified, and no privacy audit applies.",
        "- Accuracy measured on these labels is optimistic for the models that cleaned them.",
    ]
    sections = [_sources(record), _models(record), _cleaning(record)]
    return Provenance(
        f"cleaned dataset ({part})", _PARTS[part], [*sections, *_ending(record, outs, limits)]
    )


def release_provenance(record: Record) -> Provenance:
    """Describe the de-identified release."""
    limits = [
        "- De-identified is not anonymous. Hair, outline, pose and background remain, and somebody "
        "who holds the original photo can match it by those.",
        "- A stronger recogniser than the audit's, or somebody who knows these people, may trace "
        "more faces.",
    ]
    summary = (
        "A de-identified copy of every face that cleaning kept. It has no roles: the workspace's "
        "held-out and unverified people are among the others."
    )
    sections = [_sources(record, named=False), _models(record), _cleaning(record), *_audit(record)]
    return Provenance(
        "de-identified release", summary, [*sections, *_ending(record, ["out/release"], limits)]
    )
