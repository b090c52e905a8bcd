"""After the graph: register the model, and judge whether it becomes the champion."""

import hashlib
import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial

from mlflow.entities.model_registry import ModelVersion

from facewright.cleaning.split import Role
from facewright.errors import UserError
from facewright.flows.contenders import advantages, pack_entrant, people_in, rescored
from facewright.lineage.champion import CHAMPION, Standings
from facewright.lineage.entrants import run_entrant, version_entrant
from facewright.lineage.journal import note_model
from facewright.lineage.registry import identify, register_model
from facewright.lineage.rules import apply_rules
from facewright.lineage.tracking import Experiment, Run
from facewright.reports.comparison import Entrant
from facewright.tasks.outcome import scoring_stage
from facewright.tasks.results import HELD_OUT
from facewright.workspace.gate_config import GateConfig
from facewright.workspace.graph import open_repo, recorded_states
from facewright.workspace.layout import Workspace
from facewright.workspace.registered import address_of, find_version, recogniser_of
from facewright.workspace.settings import Settings
from facewright.workspace.signoffs import Promotion, RuleCheck


@dataclass(frozen=True)
class Standing:
    """Where a run's model stands in the registry."""

    model: str
    champion: str | None
    decision: Promotion | None
    """This run's, or the earlier one that still holds."""
    unjudged: str | None = None
    """Why there is no decision."""


def _failed(rule: str, text: str) -> RuleCheck:
    return RuleCheck(rule=rule, result="failed", text=text)


def _holds(
    standings: Standings, version: ModelVersion, vacant: bool, config: GateConfig
) -> list[RuleCheck]:
    """Give the reasons for which only a person may move the alias, whatever the figures."""
    if standings.is_settled(version):
        text = "it has been champion before, or a person chose another model over it"
    elif vacant and (moves := standings.moves()):
        text = f"the recorded champion, {moves[-1].model.address}, lacks the alias in this registry"
    elif not config.automatic:
        text = "gate.automatic is false"
    else:
        return []
    return [_failed("approval", text)]


def _rival(
    standings: Standings, champion: ModelVersion | None, stages: set[str]
) -> tuple[Entrant, list[RuleCheck]]:
    """Score the champion afresh: equal photos may since have been cropped or scored otherwise."""
    client, workspace = standings.client, standings.workspace
    if champion is None:
        return pack_entrant(workspace, stages), []
    try:
        stored = replace(version_entrant(client, champion), name=f"v{champion.version}")
        stored.notes += advantages(client, champion, stored, workspace)
        rival = rescored(stored, recogniser_of(client, champion), workspace)
    except UserError as error:
        address = address_of(champion)
        return Entrant(address, address, {}), [_failed("champion", str(error))]
    return rival, []


def _reason(checks: list[RuleCheck], champion: ModelVersion | None) -> str:
    def rules(result: str) -> str:
        return ", ".join(dict.fromkeys(x.rule for x in checks if x.result == result))

    against = address_of(champion) if champion else "the pack, as there was no champion"
    verdict = f"failed {rules('failed')}" if rules("failed") else f"passed against {against}"
    caveats = (("warning", "with a warning on"), ("not checked", "not checked:"))
    return "; ".join([verdict, *(f"{words} {rules(x)}" for x, words in caveats if rules(x))])


def _judge(
    standings: Standings,
    version: ModelVersion,
    parent: Run,
    config: GateConfig,
    scored: dict[str, str],
) -> Promotion:
    """Decide once for each candidate, champion, test data and set of rules."""
    client, champion = standings.client, standings.aliased(CHAMPION)
    model, holder = identify(client, version), champion and identify(client, champion)
    holds = _holds(standings, version, champion is None, config)
    parts = [model.sha256, holder and holder.sha256, scored, config.model_dump(), str(holds)]
    basis = hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
    for entry in standings.history():
        # A champion that could not be read then may be readable now.
        repeatable = all(check.rule != "champion" for check in entry.checks)
        if entry.basis == basis and entry.action == "refused" and repeatable:
            return entry
    candidate = replace(run_entrant(client, client.get_run(parent.id)), name=f"v{version.version}")
    rival, checks = _rival(standings, champion, set(scored))
    checks = [*apply_rules(candidate, rival, config, champion is not None), *checks, *holds]
    now = standings.aliased(CHAMPION)
    if (now and now.version) != (champion and champion.version):  # moved while it was scored
        return _judge(standings, version, parent, config, scored)
    entry = Promotion(
        action="refused" if any(check.result == "failed" for check in checks) else "promoted",
        model=model,
        champion=holder,
        reason=_reason(checks, champion),
        checks=checks,
        test_data={name: result.data for name, result in candidate.results.items()},
        basis=basis,
        mlflow_run=parent.id,
    )
    standings.enact(entry)
    from facewright.reports.comparison_page import render_comparison

    parent.log_file("promotion.html", render_comparison([rival, candidate], entry).encode())
    return entry


def settle_model(
    runs: Experiment,
    parent: Run,
    workspace: Workspace,
    settings: Settings,
    finished: Collection[str],
) -> Standing:
    """Register the model as the candidate, and promote it if it passes. This is idempotent."""
    training_people = partial(people_in, workspace, Role.TRAIN)
    address = register_model(runs, parent, workspace, settings, training_people)
    note_model(workspace, parent.id, address, finished)
    standings = Standings(runs.client, workspace, settings.storage.registered_model)
    version = find_version(runs.client, address)
    needed = [*map(scoring_stage, [HELD_OUT, *settings.test_sets]), "latency"]
    decision, unjudged = None, None
    if CHAMPION in version.aliases or standings.restore(version):
        digest = identify(runs.client, version).sha256
        decision = next((x for x in reversed(standings.moves()) if x.model.sha256 == digest), None)
        unjudged = None if decision else "it was made champion outside this workspace"
    elif missing := [name for name in needed if name not in finished]:
        unjudged = f"this run did not reach {', '.join(missing)}"
    else:
        with open_repo(workspace) as repo:
            states = recorded_states(repo)
        scored = {name: states[name].fingerprint() for name in needed}
        decision = _judge(standings, version, parent, settings.gate, scored)
    if decision:
        said = f"{decision.model.address} was {decision.action}: {decision.reason}"
        parent.set_tags({"facewright.promotion": decision.action, "mlflow.note.content": said})
        parent.log_file("promotion.json", decision.model_dump_json(indent=1).encode())
    champion = standings.aliased(CHAMPION)
    return Standing(address, address_of(champion) if champion else None, decision, unjudged)
