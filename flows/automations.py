"""What Prefect's server does for a schedule, even when no worker is alive to do it."""

from typing import Any
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.events.schemas.automations import AutomationCore
from prefect.exceptions import ObjectNotFound

from facewright.errors import UserError
from facewright.flows.timetable import Timetable

HEARTBEAT_SECONDS = 30
WITHHELD = "Withheld"
"""The name of the state of a run that finished, but whose release failed its audit."""
_SIGNS_OF_LIFE = (
    "Pending",
    "Submitting",
    "InfrastructurePending",
    "Running",
    "heartbeat",
    "Cancelling",
)
_NOTICE = "{{ flow_run.name }}: {{ flow_run.state.message }}\n{{ flow_run|ui_url }}"


def find_notifier(client: SyncPrefectClient, slug: str) -> UUID:
    kind, _, name = slug.partition("/")
    try:
        block = client.read_block_document_by_name(name or "-", kind, include_secrets=False)
    except ObjectNotFound:
        raise UserError(
            f"--notify {slug}: Prefect has no such block. Make one on its Blocks page, and name "
            "it as TYPE/NAME, such as slack-webhook/team."
        ) from None
    if not (block.block_schema and "notify" in block.block_schema.capabilities):
        raise UserError(f"--notify {slug}: that kind of block cannot notify. Name another.")
    return block.id


def watch(
    client: SyncPrefectClient, deployment: UUID, timetable: Timetable, notifier: UUID | None
) -> None:
    """Mark a run that falls silent as Crashed, which frees its queue, and report bad endings."""
    owner = f"prefect.deployment.{deployment}"

    def add(title: str, trigger: dict[str, Any], action: dict[str, Any]) -> None:
        runs = {
            "type": "event",
            "match": {"prefect.resource.id": "prefect.flow-run.*"},
            "match_related": {"prefect.resource.id": owner},
            "for_each": ["prefect.resource.id"],
        }
        automation = {"name": f"{timetable.name}: {title}", "owner_resource": owner}
        parts = {"trigger": runs | trigger, "actions": [action]}
        client.create_automation(AutomationCore.model_validate(automation | parts))

    client.delete_resource_owned_automations(owner)
    silence = {
        "posture": "Proactive",
        "after": [f"prefect.flow-run.{event}" for event in _SIGNS_OF_LIFE],
        "expect": ["prefect.flow-run.*"],
        "within": timetable.dead_after,
    }
    message = f"No sign of life for {timetable.dead_after}: its worker has died or is cut off."
    add(
        "mark dead runs",
        silence,
        {"type": "change-flow-run-state", "state": "CRASHED", "message": message},
    )
    if notifier:
        endings = {"expect": [f"prefect.flow-run.{x}" for x in ("Failed", "Crashed", WITHHELD)]}
        subject = f"Facewright's schedule {timetable.name}: {{{{ flow_run.state.name }}}}"
        notice = {"block_document_id": notifier, "subject": subject, "body": _NOTICE}
        add("report failures", endings, {"type": "send-notification", **notice})
