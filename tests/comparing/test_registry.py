import uuid

import pytest

from facewright.errors import UserError
from facewright.files import sha256
from facewright.lineage.champion import Standings
from facewright.lineage.entrants import tracked_entrant
from facewright.lineage.one_shot import log_result
from facewright.models.packs import find_pack
from facewright.workspace.layout import Workspace
from facewright.workspace.mlflow_store import connect
from facewright.workspace.registered import local_pack


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    client = connect(f"sqlite:///{folder}/mlflow.db")
    client.create_experiment("facewright", (folder / "files").as_uri())
    return client


@pytest.fixture
def standings(store, tmp_path, monkeypatch, offline_pack):
    """Four versions, of which the last is the candidate and the first holds a real recogniser."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.tracking_uri)
    name = uuid.uuid4().hex
    store.create_registered_model(name)
    for number in range(1, 5):
        (folder := tmp_path / str(number)).mkdir()
        tags = {"sha256": str(number), "licences": "for the lobby only"}
        store.create_model_version(name, folder.as_uri(), tags=tags)
    (tmp_path / "1/model.onnx").write_bytes(offline_pack.recogniser.read_bytes())
    store.set_registered_model_alias(name, "candidate", "4")
    return Standings(store, Workspace(tmp_path), name)


def champion(standings):
    return int(standings.client.get_model_version_by_alias(standings.name, "champion").version)


def test_each_rollback_goes_one_champion_further_back_and_is_recorded(standings):
    for model in ("1", "v2", "candidate"):
        standings.by_hand(model, f"Chose {model}")
    for expected in (2, 1):
        standings.by_hand(None, "It failed in the lobby")
        assert champion(standings) == expected
    with pytest.raises(UserError, match="no earlier champion"):
        standings.by_hand(None, "Again")
    assert [x.action for x in standings.history()] == ["approved"] * 3 + ["rolled back"] * 2
    assert standings.history()[-1].reason == "It failed in the lobby"


def test_rollbacks_do_not_circle_when_a_model_was_champion_twice(standings):
    for model in "3121":
        standings.by_hand(model, "Chosen")
    assert [standings.by_hand(None, "Back").model.sha256 for _ in range(3)] == ["2", "1", "3"]


def test_a_record_without_its_last_newline_takes_another_line(standings, tmp_path):
    standings.by_hand("1", "The first")
    file = tmp_path / "signoffs.jsonl"
    file.write_text(file.read_text().rstrip())
    standings.by_hand("2", "The second")
    assert [x.reason for x in standings.history()] == ["The first", "The second"]


def test_a_persons_choice_binds_the_gate_of_another_workspace_too(standings, tmp_path):
    standings.by_hand("2", "The fastest")
    other = Standings(standings.client, Workspace(tmp_path / "2"), standings.name)
    versions = [standings.client.get_model_version(standings.name, x) for x in "1234"]
    assert [other.is_settled(version) for version in versions] == [False, True, False, True]


@pytest.mark.parametrize(
    ("model", "reason", "cause"),
    [
        ("9", "x", "no such version"),
        ("best", "x", "no such version"),
        ("2", " ", "--reason is empty"),
        ("1", "x", "already"),
    ],
)
def test_a_mistaken_promotion_changes_nothing(standings, model, reason, cause):
    standings.by_hand("1", "The first")
    with pytest.raises(UserError, match=cause):
        standings.by_hand(model, reason)
    assert (champion(standings), len(standings.history())) == (1, 1)


def test_an_address_is_a_pack_that_is_downloaded_once(
    standings, offline_pack, tmp_path, monkeypatch
):
    monkeypatch.setenv("FACEWRIGHT_CACHE", str(tmp_path / "cache"))
    standings.by_hand("1", "The first")
    file = local_pack(f"models:/{standings.name}@champion", None)
    (tmp_path / "1/model.onnx").unlink()
    pack = find_pack(local_pack(f"models:/{standings.name}/1", None))
    assert pack.name == file
    assert pack.recogniser_fingerprint == sha256(offline_pack.recogniser)
    assert "for the lobby only" in pack.licences[-1]


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("models:/{}", "not a model's address"),
        ("models:/{}@best", "1, 2, 3, 4 @candidate"),
        ("models:/other/1", "no model named other"),
        ("models:/{}/2", "holds 0 ONNX files"),
    ],
)
def test_a_wrong_address_is_explained(standings, address, cause):
    with pytest.raises(UserError, match=cause):
        local_pack(address.format(standings.name), None)


def test_a_one_shot_run_can_be_compared_later(standings, entrant):
    result, client = entrant("", 0.9).results["held_out"], standings.client
    log_result(result)
    (run,) = client.search_runs([client.get_experiment_by_name("facewright").experiment_id])
    for name in (run.info.run_id, "evaluate fruits"):
        assert tracked_entrant(client, standings.name, name).results == {"fruits": result}
    log_result(result)
    for name, cause in (
        ("evaluate fruits", "several runs"),
        ("""it's "odd\"""", "no such file, run"),
    ):
        with pytest.raises(UserError, match=cause):
            tracked_entrant(client, standings.name, name)
