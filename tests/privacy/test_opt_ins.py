import pytest

from facewright.errors import UserError
from facewright.workspace.accept import opt_in
from facewright.workspace.findings import Findings
from facewright.workspace.layout import Workspace
from facewright.workspace.opt_ins import opt_ins
from facewright.workspace.signoffs import OptIn, load_signoffs, sign

ONE, OTHER = ({"out/candidate": "a", "metrics/audit.json": digest} for digest in "bc")


def test_an_opt_in_covers_what_it_names_until_it_is_withdrawn(tmp_path):
    workspace = Workspace(tmp_path)

    def covered():
        return [opt_ins(workspace).covers(data) for data in (ONE, OTHER)]

    assert covered() == [False, False]
    sign(workspace, OptIn(action="opted in", data=ONE, reason="Under contract"))
    assert covered() == [True, False]
    opt_in(workspace, "Every week", "always")
    assert covered() == [True, True]
    opt_in(workspace, "The contract ended", "never")
    assert covered() == [False, False]
    assert all(entry.by and entry.at for entry in load_signoffs(workspace, OptIn))


@pytest.mark.parametrize(
    ("verdict", "reason", "message"),
    [
        (None, "Why not", "nothing is audited"),
        ("failed", "Why not", "no opt-in releases a leak"),
        ("passed", "Why not", "needs no opt-in"),
        ("inconclusive", " ", "--reason is empty"),
    ],
)
def test_only_an_inconclusive_audit_takes_an_opt_in_and_with_a_reason(
    tmp_path, verdict, reason, message
):
    workspace = Workspace(tmp_path)
    (workspace.out / "candidate").mkdir(parents=True)
    if verdict:
        Findings({}, {"verdict": verdict}).save(workspace.metrics / "audit.json")
    with pytest.raises(UserError, match=message):
        opt_in(workspace, reason, "last")
    assert load_signoffs(workspace, OptIn) == []
