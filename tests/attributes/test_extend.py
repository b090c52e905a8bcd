import numpy as np
import onnx
import pyarrow as pa
import pytest

from facewright.attributes.appearance import appearance
from facewright.attributes.attach import attach_attributes
from facewright.attributes.config import AttributesConfig
from facewright.attributes.extend import extend_attributes
from facewright.attributes.labels import pin_labels
from facewright.errors import UserError


@pytest.fixture
def extend(orl_embeddings):
    def extend(faces, columns, models=None, damaged=(), **settings):
        embeddings, kept = orl_embeddings[faces.rows], np.ones(len(faces), bool)
        embeddings[list(damaged)] = 0
        table = pa.table({"site": pa.nulls(len(faces), pa.string()), **columns})
        config = AttributesConfig(**settings)
        return extend_attributes(faces, embeddings, table, kept, models or {}, config, workers=1)

    return extend


def answers(yes, known):
    return pa.array(np.where(yes, "yes", "no"), mask=~known)


@pytest.fixture(scope="module")
def person(orl_faces):
    return np.array([int(label[-2:]) for label in orl_faces.column("label").to_pylist()])


def test_a_probe_labels_the_glasses_of_other_people(extend, orl_faces, orl_glasses, person):
    known = person <= 30
    supplied = answers(orl_glasses, known)
    table, extensions = extend(orl_faces, {"glasses": supplied})
    assert extensions["glasses"].outcome == "probe"
    assert extensions["glasses"].metrics["majority_rate"] == np.mean(~orl_glasses[known])
    assert table["glasses_model_labelled"].to_pylist() == (~known).tolist()
    assert table["glasses"].filter(known).to_pylist() == supplied.drop_null().to_pylist()
    right = (np.array(table["glasses"]) == "yes") == orl_glasses
    assert right[~known].mean() > np.mean(~orl_glasses[~known]) + 0.1


def test_an_exported_mark_survives_and_teaches_no_probe(
    extend, orl_faces, orl_glasses, person, tmp_path
):
    marked, blank = person > 25, person == 1
    # The marked values are all wrong, and would be put right by a probe that replaced them.
    worn = answers(orl_glasses ^ marked, ~blank).to_pylist()
    rows = zip(orl_faces.column("path").to_pylist(), worn, marked, strict=True)
    lines = (f"{path},{value or ''},{mark},31,true\n" for path, value, mark in rows)
    header = "path,glasses,glasses_model_labelled,age,age_model_labelled\n"
    (tmp_path / "a.csv").write_text(header + "".join(lines))
    labels = pin_labels([tmp_path / "a.csv"], AttributesConfig())
    given = attach_attributes(orl_faces.store.root / "manifest.parquet", labels).attributes
    table, extensions = extend(orl_faces, {name: given[name] for name in given.column_names})
    found = extensions["glasses"].metrics
    assert (found["faces"], found["model_labelled"]) == (sum(~marked & ~blank), sum(blank))
    assert table["glasses_model_labelled"].to_pylist() == (marked | blank).tolist()
    assert table["glasses"].filter(~blank).to_pylist() == list(filter(None, worn))
    ages = table.select(["age", "age_model_labelled"]).to_pylist()
    assert ages == [{"age": "31", "age_model_labelled": True}] * len(orl_faces)


def test_a_probe_that_could_only_recognise_people_labels_nothing(extend, orl_faces, person):
    by_chance = np.random.default_rng(0).random(41)[person] < 0.5
    supplied = answers(by_chance, np.arange(len(person)) % 5 > 0)
    table, extensions = extend(orl_faces, {"hat": supplied})
    assert extensions["hat"].outcome == "no_better_than_chance"
    assert table.column_names == ["hat", "site"]
    assert table["hat"].to_pylist() == supplied.to_pylist()


def test_no_probe_is_fitted_on_too_few_people_or_for_gender_or_when_off(extend, orl_faces, person):
    few, many = answers(person < 4, person < 30), answers(person % 2, person < 30)
    extensions = extend(orl_faces, {"mask": few, "gender": many, "race": many})[1]
    assert {name: found.outcome for name, found in extensions.items()} == {"mask": "too_few_people"}
    assert extend(orl_faces, {"hat": many}, probe=False)[1] == {}


@pytest.mark.parametrize("attribute", ["hat", "glasses", "mask"])
def test_a_mirrored_face_looks_the_same_to_a_probe(orl_faces, attribute):
    crops = orl_faces.crops(np.arange(4))
    looks = appearance(attribute, crops)
    np.testing.assert_allclose(appearance(attribute, crops[:, :, ::-1]), looks, atol=0.02)
    assert np.abs(looks[0] - looks[1]).max() > 0.2


def brightness_model(file, scale, offset, shape="n, 3, 112, 112"):
    """Give `offset + scale * x` for each scale, where x is a crop's mean input."""
    count = len(scale)
    text = f"""
        <ir_version: 8, opset_import: ["" : 13]>
        model (float[{shape}] faces) => (float[m, {count}] out)
        <float[{count}] scale = {{{str(scale)[1:-1]}}}, float offset = {{{offset}}}> {{
            mean = ReduceMean <axes = [1, 2, 3]> (faces)
            flat = Flatten (mean)
            scaled = Mul (flat, scale)
            out = Add (scaled, offset)
        }}"""
    onnx.save(onnx.parser.parse_model(text), file)
    return file


@pytest.mark.parametrize("shape", ["n, 3, 112, 112", "1, 3, 56, 56", "n, 3, h, w"])
def test_own_models_fill_only_the_gaps(extend, orl_faces, tmp_path, shape):
    faces = orl_faces.select(np.arange(0, 360, 9))
    mean = faces.crops(np.arange(40)).mean(axis=(1, 2, 3)) / 127.5 - 1
    models = {
        "age": brightness_model(tmp_path / "age.onnx", [50.0], 50.0, shape),
        "hat": brightness_model(tmp_path / "hat.onnx", [0.5], 0.5, shape),
        "mask": brightness_model(tmp_path / "mask.onnx", [-1.0, 1.0], 0.0, shape),
    }
    ages = pa.array(["0-2"] + [None] * 39)
    table, extensions = extend(faces, {"age": ages}, models, damaged=[39])
    first, *rest, unreadable = table["age"].to_pylist()
    assert (first, unreadable) == ("0-2", None)
    np.testing.assert_allclose(np.array(rest, float), 50 + 50 * mean[1:39], atol=0.7)
    assert extensions["age"].metrics["years_off"] == pytest.approx(49 + 50 * mean[0], abs=0.2)
    assert table["age_model_labelled"].to_pylist() == [False] + [True] * 38 + [False]
    clear = np.flatnonzero(np.abs(mean[:39]) > 0.005)
    for name in ("hat", "mask"):
        assert np.array_equal(np.array(table[name])[clear] == "yes", mean[clear] > 0)


@pytest.mark.parametrize(
    ("scale", "offset", "shape", "message"),
    [
        ([1.0, 1.0, 1.0], 0.0, "n, 3, 112, 112", "gives 3 numbers per face"),
        ([1.0], 4.0, "n, 3, 112, 112", "outside 0 to 1"),
        ([0.5], 0.5, "n, 112, 112, 3", "cannot be run"),
    ],
)
def test_a_model_of_another_kind_is_refused(
    extend, orl_faces, tmp_path, scale, offset, shape, message
):
    model = brightness_model(tmp_path / "hat.onnx", scale, offset, shape)
    with pytest.raises(UserError, match=f"(?s){message}.*attributes.models.hat"):
        extend(orl_faces.select(np.arange(3)), {}, {"hat": model})
