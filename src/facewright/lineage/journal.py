"""Keeps a run's record up to date, stage by stage, so that a kill loses nothing that finished."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from facewright.files import remove_partials, sha256
from facewright.lineage.environment import present_environment
from facewright.lineage.lockfile import present_params, present_steps
from facewright.lineage.records import (
    HISTORY,
    Ending,
    RunRecord,
    parse_record,
    record_file,
    save_record,
)
from facewright.lineage.steps import PREFLIGHT, Step, Summary, Version
from facewright.workspace.layout import Workspace

if TYPE_CHECKING:
    from facewright.workspace.graph import StageState


def _load(root: Path, run: str) -> RunRecord:
    file = record_file(root, run)
    record = parse_record(file.read_bytes(), str(file))
    assert isinstance(record, RunRecord)
    return record


def _summarised(root: Path, step: Step) -> Step:
    if not step.metrics or not (root / step.metrics).exists():
        return step
    return step.model_copy(update={"found": Summary.of((root / step.metrics).read_bytes())})


def _update(
    root: Path, run: str, finished: Iterable[str], made: Sequence[Step] = (), **changes: Any
) -> None:
    """Add these stages to a record, with all that they depend on."""
    record = _load(root, run)
    known = Version.of([*record.steps, *made]).steps
    steps = present_steps(root, record.params).steps | known
    wanted = [name for name in (PREFLIGHT, *known, *finished) if name in steps]
    kept = Version(steps).behind(*wanted).steps.values()
    changes["steps"] = [step if step.name in known else _summarised(root, step) for step in kept]
    save_record(root, record.model_copy(update=changes))


@contextmanager
def recording(
    workspace: Workspace,
    run: str,
    *,
    name: str,
    arguments: Sequence[str] = (),
    finished: Collection[str],
    by: str | None = None,
) -> Iterator[None]:
    """Record a run, or go on with its record. The caller holds the workspace.

    `finished` is read when the block ends, and then names the stages that are up to date.
    """
    root = workspace.root
    remove_partials(root / HISTORY)
    if not record_file(root, run).exists():
        record = RunRecord(
            id=run,
            name=name,
            arguments=list(arguments),
            environment=present_environment(),
            params=present_params(root),
        )
        save_record(root, record.model_copy(update={"by": by or record.by}))
    outcome: Ending = "cancelled"  # by Ctrl-C, or by Prefect's own exception for a signal
    try:
        yield
        outcome = "finished"
    except (Exception, SystemExit):
        outcome = "failed"
        raise
    finally:
        _update(root, run, finished, outcome=outcome)


def note_stage(workspace: Workspace, run: str, state: "StageState") -> None:
    """Record that this run has just made a stage's outs."""
    models = [file for out in state.outs if (file := workspace.root / out / "model.onnx").exists()]
    step = Step(**vars(state), made=True, sha256=sha256(models[0]) if models else None)
    _update(workspace.root, run, [], [_summarised(workspace.root, step)])


def note_model(workspace: Workspace, run: str, address: str, finished: Iterable[str]) -> None:
    """Record the address under which the run's model is registered."""
    _update(workspace.root, run, finished, model=address)
