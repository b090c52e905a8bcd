"""The answers of `facewright lineage`. Their fields are the keys of its JSON."""

from dataclasses import dataclass, field
from typing import Any, Literal

Use = Literal["non-commercial", "unknown", "as stated"]


@dataclass(frozen=True)
class Run:
    id: str
    name: str
    by: str
    at: str
    outcome: str
    arguments: list[str]
    version: str | None
    commit: str | None
    """The first that holds its record."""
    model: str | None
    release: str | None
    pruned: dict[str, str] | None


@dataclass(frozen=True)
class Stage:
    name: str
    product: str | None
    after: list[str]
    deps: dict[str, str]
    outs: dict[str, str]
    sha256: str | None
    settings: dict[str, Any]
    code: str | None
    made_by: str | None
    """The id of the run that ran it."""
    figures: dict[str, float]
    verdict: str | None
    checks: dict[str, str]


@dataclass(frozen=True)
class Round:
    number: int
    teacher: str
    student: str | None
    """Whether this round's student was promoted or rejected, if there was one."""
    decisions: str | None


@dataclass(frozen=True)
class Overrides:
    by: str
    choice: str
    count: int
    last: str | None


@dataclass(frozen=True)
class Approval:
    action: str
    subject: str
    by: str
    at: str
    reason: str


@dataclass(frozen=True)
class Licence:
    kind: str
    name: str
    terms: str
    use: Use
    consent: str | None = None


@dataclass(frozen=True)
class Origin:
    """All that went into a model, a release or a run. It names nobody in the photos."""

    title: str
    hash: str | None
    version: str
    runs: list[Run]
    """The one that it belongs to, and then those that made its stages."""
    data: dict[str, str]
    stages: list[Stage]
    rounds: list[Round]
    overrides: list[Overrides] | None
    """None where the file of choices is out of reach."""
    approvals: list[Approval]
    licences: list[Licence]
    environments: dict[str, dict[str, Any]]
    earlier: dict[str, "Origin"]
    """That of each model from an earlier version, by the stage that took it as pack or teacher."""


@dataclass
class Decision:
    stage: str
    reason: str
    kept: bool
    verified: bool
    identity: str
    score: float | None
    threshold: float | None
    compared_with: str | None


@dataclass
class Fate:
    path: str
    label: str
    face_id: str
    identity_id: str
    """Ids are text, as JavaScript would round them."""
    no_face: str | None
    """Why ingest dropped it."""
    role: str | None = None
    decisions: list[Decision] = field(default_factory=list)
    choice: dict[str, str | None] | None = None


@dataclass(frozen=True)
class Stay:
    run: Run
    """The first run of the version."""
    photos: list[Fate]


@dataclass
class Reached:
    kind: str
    title: str
    hash: str
    uses: dict[str, int] = field(default_factory=dict)
    """What it did with the photos themselves, and with how many."""
    through: list[str] = field(default_factory=list)
    """The hashes of the models behind it that learnt from them."""
    after: list[str] = field(default_factory=list)
    """The hashes of all that they reached on the way to it."""
    versions: list[str] = field(default_factory=list)


@dataclass
class Journey:
    """What became of a photo or a person."""

    title: str
    versions: list[Stay] = field(default_factory=list)
    reached: list[Reached] = field(default_factory=list)
    unread: list[Run] = field(default_factory=list)
    """The versions whose data is out of reach, which may hold them too."""
