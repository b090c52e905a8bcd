"""From a model, a release or a run, back to all that went into it."""

from collections import defaultdict

from facewright.lineage.history import History
from facewright.lineage.licences import licences_behind
from facewright.lineage.records import RunRecord
from facewright.lineage.steps import CHOICES, Step, Version
from facewright.lineage.store import MissingError
from facewright.lineage.targets import Target
from facewright.reports.lineage import Approval, Origin, Overrides, Round, Run, Stage
from facewright.workspace.places import reported, reported_argument
from facewright.workspace.signoffs import Acceptance, OptIn, Promotion, Signoff, load_signoffs


def describe_run(history: History, run: RunRecord) -> Run:
    release = run.version.steps.get("release")
    pruning = history.pruned.get(run.version.id)
    return Run(
        **run.model_dump(mode="json", include={"id", "name", "by", "at", "outcome"}),
        arguments=list(map(reported_argument, run.arguments)),
        version=run.version.id if run.steps else None,
        commit=history.commit_of.get(run.id),
        model=run.model,
        release=release.hash if release and release.product else None,
        pruned=pruning.model_dump(mode="json", include={"by", "at"}) if pruning else None,
    )


def title_of(history: History, step: Step) -> str:
    named = history.addresses.get(step.hash) if step.name == "train" else None
    if named and list(history.addresses.values()).count(named) > 1:  # each registry counts from 1
        return f"{named} ({step.hash[:8]})"
    if step.kind == "release" and not step.product:
        return "withheld release"
    return named or f"{step.name if step.kind == 'teacher' else step.product} {step.hash[:8]}"


def _rounds(version: Version, pack: str, earlier: dict[str, Origin]) -> list[Round]:
    pack = earlier["ingest"].title if "ingest" in earlier else pack
    rounds, teacher, number = [], f"the pack ({pack})", 1
    while step := version.steps.get(f"teacher@{number}"):
        teacher = f"the student of round {number} ({step.hash[:8]})" if step.product else teacher
        if step.name in earlier:
            teacher = f"an earlier run's student ({earlier[step.name].title})"
        cleaned = version.steps.get(f"clean@{number}")
        student = step.found.verdict if step.found.verdict in ("promoted", "rejected") else None
        rounds.append(Round(number, teacher, student, cleaned.hash if cleaned else None))
        number += 1
    return rounds


def _overrides(history: History, version: Version) -> list[Overrides] | None:
    """Count a person's choices by who made them. Their file is in DVC, as it names people."""
    digest = next((x.deps[CHOICES] for x in version.steps.values() if CHOICES in x.deps), None)
    pins = [x.params["pins.choices"] for x in version.steps.values() if "pins.choices" in x.params]
    if not digest or pins == ["none"]:
        return []
    from facewright.cleaning.choices import read_choices  # imports pandas

    try:
        choices = read_choices(history.store.file(CHOICES, digest)).table
    except MissingError:
        return None
    times = defaultdict(list)
    for row in choices.select(["by", "choice", "when"]).to_pylist():
        times[row["by"] or "not stated", row["choice"]].append(row["when"] or "")
    return [Overrides(by, kind, len(at), max(at) or None) for (by, kind), at in times.items()]


def _approvals(history: History, version: Version) -> list[Approval]:
    model, approvals = version.files.get("out/model"), []
    for entry in load_signoffs(history.workspace, Signoff):
        if isinstance(entry, Promotion):
            if not model or entry.model.dvc_hash != model:
                continue
            subject = entry.model.address
        elif isinstance(entry, Acceptance):
            gate = version.steps.get(f"validate_{entry.gate}")
            if not gate or gate.deps != entry.data:
                continue
            subject = " ".join([f"{entry.gate} data", *entry.statistics])
        else:
            assert isinstance(entry, OptIn)
            release = version.steps.get("release")
            if not release or not release.found.figures.get("opted_in"):
                continue
            if entry.data not in (None, release.deps):
                continue
            subject = "this release" if entry.data else "any inconclusive release"
        at = entry.at.isoformat()
        approvals.append(Approval(entry.action, subject, entry.by, at, entry.reason))
    return approvals


def _stage(history: History, version: Version, step: Step) -> Stage:
    maker, made = history.makers.get(step.key, (None, step))
    settings = {key: x for key, x in step.params.items() if not key.startswith("pins.code.")}
    return Stage(
        name=step.name,
        product=step.product,
        after=version.parents(step.name),
        deps=step.deps,
        outs=step.outs,
        sha256=made.sha256,
        settings={key: reported(key, x) for key, x in settings.items()},
        code=step.params.get(f"pins.code.{step.kind}"),
        made_by=maker.id if maker else None,
        **step.found.model_dump(exclude={"licences"}),
    )


def trace_back(history: History, target: Target, seen: frozenset[str] = frozenset()) -> Origin:
    run, step = target
    version = target.needs
    stages = [_stage(history, version, each) for each in version.steps.values()]
    wanted = {run.id, *(stage.made_by for stage in stages)}
    runs = [run, *(other for other in history.runs if other.id in wanted - {run.id})]
    # A licence is often declared after the first run, which changes no step.
    holders = [other for other in history.runs if step and step.key in {x.key for x in other.steps}]
    licences = list(licences_behind(version, (holders or [run])[-1].params))
    earlier = {
        name: trace_back(history, Target(*home), seen | {home[1].hash})
        for name, home in history.borrowed(version).items()
        if home[1].hash not in seen
    }
    licences += [licence for origin in earlier.values() for licence in origin.licences]
    pack = run.params.get("pins", {}).get("report", {}).get("pack", "not recorded")
    return Origin(
        title=title_of(history, step) if step else f"run {run.name} ({run.id[:12]})",
        hash=step.hash if step else None,
        version=run.version.id,
        runs=[describe_run(history, each) for each in runs],
        data={path: digest for path, digest in version.files.items() if "metrics/" not in path},
        stages=stages,
        rounds=_rounds(version, pack, earlier),
        overrides=_overrides(history, version),
        approvals=_approvals(history, version),
        licences=list(dict.fromkeys(licences)),
        environments={x.id: x.environment.model_dump() for x in runs if x.environment},
        earlier=earlier,
    )
