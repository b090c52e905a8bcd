from collections import Counter
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from facewright.attributes.config import AttributesConfig
from facewright.attributes.labels import pin_labels
from facewright.attributes.statistics import attribute_statistics, identity_sizes
from facewright.attributes.table import read_attributes, read_unmatched, write_pinned_labels
from facewright.cleaning.decisions import Decisions, Reason
from facewright.ingest.embeddings import save_embeddings
from facewright.reports.plots import stage_plots
from facewright.tasks import attributes, describe
from facewright.tasks.dataset import DECISIONS, write_roles
from facewright.workspace.findings import Findings, load_findings


def test_people_are_counted_by_their_number_of_faces():
    sizes, metrics = identity_sizes(np.repeat([7, 8, 9, 10], [1, 3, 4, 12]), np.array([], int))
    assert sizes.bins == ["1", "2", "3-4", "5-9", "10-19"]
    assert (sizes.before, sizes.after) == ([1, 0, 2, 0, 1], [0] * 5)
    assert metrics["before/faces_per_person/median"] == 3.5


def test_spans_of_age_fall_in_their_bins_and_stray_text_is_not_shown():
    table = pa.table({"age": ["3-9", "9", "10-19", "70+", "Ann", "300", None]})
    found = attribute_statistics(table, np.arange(7), np.arange(7) > 0, [])["age"]
    counts = zip(found.distribution.before, found.distribution.after, strict=True)
    filled = {name: n for name, n in zip(found.distribution.bins, counts, strict=True) if any(n)}
    assert filled == {"3-9": (2, 1), "10-19": (1, 1), "70+": (1, 1), "unrecognised": (2, 2)}
    assert (found.known_before, found.known_after) == (6, 5)


@pytest.fixture(scope="module")
def root(orl_faces, orl_embeddings, orl_glasses, tmp_path_factory):
    """Run both stages on ORL, with made-up people, a face moved and every fourth dropped."""
    root = tmp_path_factory.mktemp("described")
    people = [
        f"person_{n:02d},Secret{n},{20 + n},{'mf'[n % 2] if n > 1 else 'Secret'},"
        f"{['Oslo', '$x^$'][n % 2] if n > 2 else 'Secretville'},Secret team {n % 2},{n % 2}\n"
        for n in range(1, 42)
    ]
    (root / "people.csv").write_text("label,name,age,sex,site,team,odd\n" + "".join(people))
    shots = zip(orl_faces.column("path").to_pylist(), orl_glasses, strict=True)
    lines = (f"{path}\t{int(worn)}\n" for path, worn in shots if path < "person_31")
    (root / "09-Eyeglasses.txt").write_text("".join(lines))
    config = AttributesConfig(show=["Site", "name"])
    sheets = [root / "people.csv", root / "09-Eyeglasses.txt"]
    write_pinned_labels(root / "labels", pin_labels(sheets, config))
    decisions = Decisions.undecided(orl_faces.identities, 1)
    decisions.record(np.arange(0, len(orl_faces), 4), Reason.OUTLIER)
    decisions.record(np.array([1]), Reason.MOVED, compared_with=orl_faces.identities[-1])
    decisions.save(root / "dataset" / DECISIONS)
    write_roles(root / "split", np.zeros(len(orl_faces), int))
    save_embeddings(root / "teacher", orl_embeddings, "offline")
    (root / "faces").symlink_to(orl_faces.store.root)
    for name, task in {"attributes": attributes, "describe": describe}.items():

        def record(metrics, name=name, **details):
            Findings(metrics, details).save(root / "metrics" / f"{name}.json")

        paths = {"dep": root.joinpath, "out": root.joinpath}
        task.run(SimpleNamespace(**paths, param=lambda *_: config, workers=1, record=record))
    return root


def test_the_findings_count_what_the_tables_hold(root):
    found = load_findings(root / "metrics", ["describe"])["describe"]
    table = read_attributes(root / "described")
    assert read_unmatched(root / "attributes").to_pylist() == [{"sheet": "people.csv", "line": 42}]
    for name in ("glasses", "pose", "odd"):
        values, counts = table[name].to_pylist(), found.details["attributes"][name]["distribution"]
        kept = [value for row, value in enumerate(values) if row % 4]
        assert counts["before"] == [Counter(values)[value] for value in counts["bins"]]
        assert counts["after"] == [Counter(kept)[value] for value in counts["bins"]]
    gaps = read_attributes(root / "attributes")["glasses"].null_count
    assert found.metrics["extended/glasses/model_labelled"] == gaps == 100


def test_a_moved_face_takes_its_new_persons_values_and_keeps_its_own(root):
    given, final = (
        read_attributes(root / name).to_pylist() for name in ("attributes", "described")
    )
    assert final[1]["name"] == given[-1]["name"] != given[1]["name"]
    assert (final[1]["yaw"], final[2]["name"]) == (given[1]["yaw"], given[2]["name"])


def test_the_findings_hold_no_name_and_no_free_text(root):
    text = "".join(file.read_text() for file in (root / "metrics").iterdir())
    assert "Secret" not in text
    assert "person_0" not in text
    assert "Oslo" in text


def test_each_distribution_that_may_be_shown_is_plotted(root):
    plots = stage_plots(load_findings(root / "metrics", ["describe"])["describe"])
    titles = [
        "Faces per person",
        "Pose",
        "Yaw",
        "Pitch",
        "Roll",
        "Age",
        "Gender",
        "Glasses",
        "Site",
    ]
    assert list(plots) == titles
    assert all(png.startswith(b"\x89PNG") for png in plots.values())
