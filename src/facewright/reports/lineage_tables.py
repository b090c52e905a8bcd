"""An answer of `lineage` as tables of words, which the terminal and the page both show."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from facewright.reports.lineage import Decision, Fate, Journey, Origin, Reached, Run
from facewright.reports.meanings import MEANINGS

_FLAGS = {"non-commercial": "NON-COMMERCIAL", "unknown": "UNKNOWN", "as stated": ""}


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: list[tuple[object, ...]]
    otherwise: str = "none"
    """What to say if there are no rows."""


def _when(moment: str) -> str:
    offset = moment[-6:] if moment[-6:-5] in ("+", "-") and moment[-5:] != "00:00" else "Z"
    return f"{moment[:10]} {moment[11:16]}{offset}"


def _counted(words: Iterable[str]) -> str:
    return ", ".join(f"{count} {word}" for word, count in Counter(words).most_common())


def runs_table(runs: Iterable[Run]) -> Table:
    def row(run: Run) -> tuple[object, ...]:
        notes = [run.model, run.release and f"release {run.release[:8]}", " ".join(run.arguments)]
        notes += [f"pruned by {run.pruned['by']}"] if run.pruned else []
        commit, said = (run.commit or "")[:8] or "not yet", "; ".join(filter(None, notes))
        return run.id[:12], _when(run.at), run.by, run.outcome, run.version or "", commit, said

    header = "Run", "Started", "By", "Outcome", "Version", "Committed", "Notes"
    return Table("Runs", header, list(map(row, runs)), "none yet. Start one: facewright run")


def _validation(origin: Origin) -> Iterator[tuple[object, ...]]:
    for stage in origin.stages:
        if stage.checks:
            odd = [f"{name} {x}" for name, x in stage.checks.items() if x in ("warning", "waived")]
            yield stage.name, "; ".join([_counted(stage.checks.values()), *odd])
        elif stage.verdict and not stage.name.startswith("teacher@"):
            yield stage.name, stage.verdict


def origin_tables(origin: Origin) -> Iterator[Table]:
    yield runs_table(origin.runs)
    yield Table(
        "Licences",
        ("Flag", "Of", "Name", "Terms", "Consent"),
        [
            (_FLAGS[x.use], x.kind, x.name, x.terms or "not declared", consent)
            for x in origin.licences
            for consent in ["" if x.consent is None else x.consent or "not declared"]
        ],
    )
    yield Table("Data", ("Path", "DVC hash"), list(origin.data.items()))
    yield Table(
        "Cleaning",
        ("Round", "Teacher", "Student", "Decisions"),
        [(x.number, x.teacher, x.student or "", (x.decisions or "")[:8]) for x in origin.rounds],
    )
    yield Table(
        "Manual overrides",
        ("By", "Choice", "Count", "Last"),
        [(x.by, x.choice, x.count, x.last or "") for x in origin.overrides or []],
        "none" if origin.overrides == [] else "not known: inputs/choices.csv is out of reach",
    )
    yield Table("Validation", ("Stage", "Result"), list(_validation(origin)))
    yield Table(
        "Approvals",
        ("Action", "Of", "By", "When", "Reason"),
        [(x.action, x.subject, x.by, _when(x.at), x.reason) for x in origin.approvals],
    )
    yield Table(
        "Code",
        ("Stage", "Hash of its code", "Ran in"),
        [(x.name, x.code, (x.made_by or "not recorded")[:12]) for x in origin.stages if x.code],
    )
    yield Table(
        "Environment",
        ("Run", "Facewright", "Commit", "Python", "System"),
        [
            (run[:12], x["facewright"], x["commit"] or "", x["python"], x["system"])
            for run, x in origin.environments.items()
        ],
        "not recorded",
    )
    for earlier in origin.earlier.values():
        for table in origin_tables(earlier):
            yield replace(table, title=f"{table.title} of {earlier.title}")


def _why(decision: Decision) -> str:
    words = MEANINGS[decision.reason]
    if decision.score is not None and decision.threshold is not None:
        words += f" ({decision.score:.3f}, threshold {decision.threshold:.3f})"
    if decision.compared_with not in (None, decision.identity) or decision.reason == "duplicate":
        words += f": {decision.compared_with}"
    return words


def _outcome(fate: Fate) -> str:
    return fate.no_face or (fate.decisions[-1].reason if fate.decisions else "not yet cleaned")


def _story(fate: Fate) -> str:
    """Tell each change of mind, and say who overrode."""
    if fate.no_face:
        return f"ingest: dropped ({fate.no_face})"
    parts, before = [], None
    for x in fate.decisions:
        if (x.reason, x.identity) != before:
            kept = "kept" if x.identity == fate.label else f"kept as {x.identity}"
            parts.append(f"{x.stage}: {kept if x.kept else 'dropped'}, {_why(x)}")
        before = x.reason, x.identity
    if choice := fate.choice:
        by = " ".join(filter(None, [choice["by"] or "a person", choice["when"]]))
        parts.append(f"{choice['choice']} chosen by {by}")
    return "; ".join(parts) or "not yet cleaned"


def how_reached(reached: Reached) -> str:
    return ", ".join(f"{use} {n} photo{'s' * (n > 1)}" for use, n in reached.uses.items())


def journey_tables(journey: Journey) -> Iterator[Table]:
    titles = {reached.hash: reached.title for reached in journey.reached}
    yield Table(
        "Reached",
        ("What", "Directly", "Through", "First version"),
        [
            (x.title, how_reached(x), ", ".join(map(titles.__getitem__, x.through)), x.versions[0])
            for x in journey.reached
        ],
    )
    yield Table(
        "Versions",
        ("Version", "Started", "By", "Photos"),
        [
            (x.run.version, _when(x.run.at), x.run.by, _counted(map(_outcome, x.photos)))
            for x in journey.versions
        ],
    )
    rows: list[tuple[object, ...]] = []
    last: dict[str, object] = {}
    for stay in journey.versions:
        for fate in stay.photos:
            state = fate.role, fate.choice, [(x.reason, x.identity) for x in fate.decisions[-1:]]
            if last.get(fate.face_id) != state:
                rows.append((fate.path, stay.run.version, fate.role or "", _story(fate)))
            last[fate.face_id] = state
    header = "Photo", "From version", "Role", "What happened"
    yield Table("Photos", header, sorted(rows, key=lambda row: str(row[0])))
    if journey.unread:
        unread = runs_table(journey.unread)
        yield Table("Not searched, as their data is out of reach", unread.header, unread.rows)


def as_text(tables: Iterable[Table]) -> Iterator[str]:
    """Lay tables out in columns. A control character in a label must not reach the terminal."""
    for table in tables:
        if not table.rows:
            yield f"{table.title}: {table.otherwise}\n"
            continue
        rows = [[printable(str(cell)) for cell in row] for row in (table.header, *table.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        yield "\n  ".join([printable(table.title), *lines]) + "\n"


def printable(text: str) -> str:
    return text if text.isprintable() else text.encode("unicode_escape").decode()
