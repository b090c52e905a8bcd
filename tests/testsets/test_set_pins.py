import pickle
import shutil

import pytest

from facewright.attributes.config import AttributesConfig
from facewright.errors import UserError
from facewright.testsets.config import SetConfig
from facewright.testsets.pins import SetPlace
from facewright.workspace.layout import Workspace
from facewright.workspace.named_sets import forget_unnamed, pin_sets
from facewright.workspace.settings import check_settings

PAIRS = {"pairs": "lists", "images": "images"}
FRUITS = {"fruits": "images/Asian", "sheets": ["people.csv"]}


@pytest.fixture
def root(orl_source, tmp_path):
    root = tmp_path / "root"
    for name, person in zip("AB", sorted(orl_source.iterdir()), strict=False):
        shutil.copytree(person, root / "images/Asian" / name)
    (root / "lists/Asian").mkdir(parents=True)
    (root / "lists/Asian/Asian_pairs.txt").write_text("A/0.png,A/1.png,1\nA/0.png,B/0.png,0\n")
    (root / "people.csv").write_text("name,gender\nA,M\nB,M\n")
    return root


def content(root, config):
    return SetPlace(SetConfig(**config), root, AttributesConfig(), root / "cache").content()


def settings_with(**sets):
    return check_settings({"source": {"path": "photos"}, "test_sets": sets}, [])


def overwrite_photo(root):
    shutil.copy(root / "images/Asian/A/2.png", root / "images/Asian/A/1.png")


def add_group(root):
    for folder in ("images", "lists"):
        shutil.copytree(root / folder / "Asian", root / folder / "Indian")
    (root / "lists/Indian/Asian_pairs.txt").rename(root / "lists/Indian/Indian_pairs.txt")


def edit_list(root):
    (root / "lists/Asian/Asian_pairs.txt").write_text("A/0.png,A/1.png,1\nA/1.png,B/0.png,0\n")


def edit_sheet(root):
    (root / "people.csv").write_text("name,gender\nA,M\nB,F\n")


@pytest.mark.parametrize(
    ("config", "change"),
    [
        (PAIRS, overwrite_photo),
        (PAIRS, add_group),
        (PAIRS, edit_list),
        (FRUITS, overwrite_photo),
        (FRUITS, edit_sheet),
    ],
)
def test_a_change_gives_another_pin_and_a_copy_does_not(root, config, change):
    before = content(root, config)
    assert content(shutil.copytree(root, root.with_name("copy")), config) == before
    change(root)
    assert content(root, config) != before


def test_an_unchanged_benchmark_is_not_read_again(root, monkeypatch):
    before = content(root, PAIRS)
    (root / "images/Asian/B/9.png").write_bytes(b"no pair names this photo")
    monkeypatch.delattr("facewright.testsets.listed.list_set")
    assert content(root, PAIRS) == before


def test_a_bin_is_pinned_by_its_images(root):
    pins = set()
    for shot in (1, 2):
        photos = [root / f"images/Asian/{x}.png" for x in ("A/0", f"A/{shot}", "A/0", "B/0")]
        stored = [photo.read_bytes() for photo in photos], [True, False]
        (root / "x.bin").write_bytes(pickle.dumps(stored))
        pins.add(content(root, {"pairs": "x.bin"}))
    assert len(pins) == 2


@pytest.mark.parametrize("config", [PAIRS, FRUITS])
def test_a_set_out_of_reach_keeps_its_pin_unless_its_place_is_new(root, config):
    workspace, settings = Workspace(root), settings_with(mine=config)
    pins, unreachable = pin_sets(workspace, settings, dict)
    assert not unreachable
    params = settings.model_dump(mode="json") | {"pins": {"test_sets": pins}}
    (root / "images").rename(root / "away")
    again, unreachable = pin_sets(workspace, settings, lambda: params)
    assert (again, list(unreachable)) == (pins, ["mine"])
    moved = {key: "elsewhere" if "images" in value else value for key, value in config.items()}
    with pytest.raises(UserError, match="elsewhere: no such"):
        pin_sets(workspace, settings_with(mine=moved), lambda: params)


def test_a_set_that_is_no_longer_named_leaves_no_faces_behind(tmp_path):
    for name in ("old", "mine"):
        for folder in ("out/test_sets", "out/scores", ".facewright/test_sets"):
            (tmp_path / folder / name).mkdir(parents=True)
    forget_unnamed(Workspace(tmp_path), settings_with(mine=PAIRS))
    assert [len(list(tmp_path.rglob(name))) for name in ("old", "mine")] == [0, 3]


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        ({"x": {}}, "exactly one of pairs, ijb and fruits"),
        ({"x": {"pairs": "a.bin", "ijb": "b"}}, "exactly one"),
        ({"x": {"pairs": "a.txt"}}, "needs `images`"),
        ({"x": {"fruits": "a", "flip": False}}, "flip has no effect with fruits"),
        ({"x": {"ijb": "a", "flop": True}}, "Did you mean test_sets.x.flip"),
        ({"../x": {"ijb": "a"}}, "lower-case letter"),
        ({"held_out": {"ijb": "a"}}, "own test people"),
    ],
)
def test_settings_that_name_no_usable_set_are_refused(sets, message):
    with pytest.raises(UserError, match=message):
        settings_with(**sets)
