import json
import pickle
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from facewright.cleaning.cast import clean_embeddings
from facewright.cleaning.config import CleanConfig, PaperConfig
from facewright.cleaning.contest import FinishedRound
from facewright.cleaning.decisions import Reason
from facewright.cleaning.ledger import read_ledger
from facewright.cleaning.named_overlap import Protected, remove_tested
from facewright.cleaning.overrides import Overrides
from facewright.cli.main import app
from facewright.similarity.vectors import normalise
from facewright.testsets.prepared import spread_sample

LONER = 30


@given(st.lists(st.integers(0, 3), max_size=60), st.integers(1, 10))
def test_a_sample_has_as_many_faces_of_each_person_as_it_may(people, most):
    people = np.array(people, np.int64)
    counts = np.bincount(people[spread_sample(people, most)], minlength=4)
    assert counts.tolist() == [min(most, np.sum(people == person)) for person in range(4)]


@pytest.mark.parametrize("paper", [None, PaperConfig()])
def test_test_people_go_however_few_their_photos(paper):
    random = np.random.default_rng(0)
    centres = random.standard_normal((300, 512))

    def photos(people):
        return normalise(centres[people] + 0.7 * random.standard_normal((len(people), 512)))

    labels = np.append(np.arange(LONER).repeat(8), LONER)
    people = np.array([0, 1, 1, 2, 2, 2, 2, 3, *range(100, 300), LONER, 4])
    embeddings, theirs = photos(labels), photos(people)
    theirs[-2], theirs[-1] = embeddings[-1], 0  # the same photo, and one with no face
    cast = clean_embeddings(embeddings, labels, CleanConfig(paper=paper))
    overrides = Overrides(never_merge=frozenset({(3, 1003)}))
    tested, metrics = Protected(theirs, people + 1000), cast.calibration.metrics()
    after = remove_tested(embeddings, cast.decisions, tested, metrics, overrides)
    removed = after.reasons == Reason.OVERLAP
    assert np.array_equal(removed, np.isin(labels, [0, 1, 2] if paper else [0, 1, 2, LONER]))
    assert np.array_equal(after.compared_with[removed], labels[removed] + 1000)
    if paper:
        assert np.allclose(after.thresholds[removed], 0.7)


def test_a_large_test_set_takes_its_own_people_and_few_look_alikes():
    """In few dimensions, somebody among thousands resembles anyone. Person 1 is listed 20 times."""
    random = np.random.default_rng(0)
    centres = random.standard_normal((8000, 24))

    def photos(people):
        return normalise(centres[people] + 0.25 * random.standard_normal((len(people), 24)))

    labels, people = np.arange(60).repeat(6), np.array([0, *[1] * 20, *range(60, 8000)])
    embeddings, tested = photos(labels), Protected(photos(people), np.arange(len(people)))
    cast = clean_embeddings(embeddings, labels, CleanConfig())
    metrics = cast.calibration.metrics() | {"look_alike": 0.72}  # as a few training people give
    after = remove_tested(embeddings, cast.decisions, tested, metrics)
    assert np.setdiff1d(labels, labels[after.kept]).tolist() == [0, 1]
    assert (after.thresholds[labels == 0] > metrics["look_alike"]).all()


def test_a_student_is_not_shown_a_test_person(orl_faces, orl_embeddings):
    labels, roles = orl_faces.identities, np.zeros(len(orl_faces), np.int64)
    cast = clean_embeddings(orl_embeddings, labels, CleanConfig())
    tested = Protected(orl_embeddings[:1], np.array([7]))
    found = cast.decisions, cast.calibration.metrics()
    last = FinishedRound(orl_faces, roles, orl_embeddings, *found, tested=tested)
    assert np.array_equal(last.apart.verified, cast.decisions.verified & (labels != labels[0]))


@pytest.fixture
def people(orl_source, tmp_path, monkeypatch):
    """Nine people to train on. The first is also in `tested`, and the second in a .bin."""
    monkeypatch.chdir(tmp_path)
    people = [sorted(person.iterdir()) for person in sorted(orl_source.iterdir())]
    folders = {f"photos/P{n}": people[n][:4] for n in range(9)}
    folders |= {f"tested/T{n}": people[n][4:7] for n in (0, 20, 21)}
    for folder, photos in folders.items():
        (tmp_path / folder).mkdir(parents=True)
        for photo in photos:
            shutil.copy(photo, tmp_path / folder)
    pairs = ["T0/4.png,T0/5.png,1", "T0/6.png,T20/4.png,0", "T21/4.png,T21/5.png,1"]
    (tmp_path / "pairs.txt").write_text("\n".join(pairs))
    return people


def call(line):
    done = CliRunner().invoke(app, f"{line} --models offline --workers 1 --json".split())
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def test_clean_drops_the_people_of_each_kind_of_set(people, offline_pack, tmp_path):
    from facewright.ingest.extract import extract

    photos = (people[1][4], people[1][5], people[22][0], people[23][0])
    crops = [extract(photo.read_bytes(), offline_pack, "central").crop for photo in photos]
    (tmp_path / "age.bin").write_bytes(pickle.dumps((crops, [True, False])))
    assert call("clean photos --out out --test-set tested --test-set age.bin")["people"] == 7
    rows = [row for row in read_ledger(tmp_path / "out").to_pylist() if row["reason"] == "overlap"]
    assert [row["label"] for row in rows] == ["P0"] * 4 + ["P1"] * 4
    assert rows[0]["compared_with"] == "T0 (test set tested)"
    assert rows[-1]["compared_with"].endswith("(test set age)")

    (tmp_path / "c.csv").write_text("choice,label,other_label\nnever_merge,P0,T0 (test set tested)")
    assert call("clean photos --out again --test-set tested --overrides c.csv")["people"] == 9


@pytest.mark.usefixtures("people")
def test_overlap_is_counted_where_the_training_data_is_given():
    command = "evaluate pairs --pairs pairs.txt --images tested"
    assert call(command)["unmeasured"]["overlap/remaining_people"] == "unknown"
    found = call(f"{command} --trained-on photos")["overlap"]
    assert found == {"remaining_people": 1, "training_people": 9}


@pytest.mark.usefixtures("people")
def test_fruits_logs_its_rates_latency_and_overlap(monkeypatch):
    from mlflow import MlflowClient

    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := "sqlite:///:memory:")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "fruits")
    found = call("evaluate fruits tested evaluate.latency_images=2 --trained-on photos")
    client = MlflowClient(uri)
    (run,) = client.search_runs([client.get_experiment_by_name("fruits").experiment_id])
    assert run.data.metrics["high/fnmr_at_fmr/1e-1"] == found["intervals"]["fnmr_at_fmr"]["1e-1"][1]
    assert run.data.metrics["latency/median_ms"] == found["latency_ms"]
    assert run.data.metrics["overlap/remaining_people"] == 1
