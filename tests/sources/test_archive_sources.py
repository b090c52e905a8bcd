import gzip
import io
import json
import shutil
import tarfile
import zipfile

import pytest

from facewright.errors import UserError
from facewright.sources import archives
from facewright.sources.listing import list_source, list_sources
from facewright.sources.reading import read_entries


def pack(archive, files):
    archive.parent.mkdir(exist_ok=True)
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as out:
            for name, content in files.items():
                out.writestr(name, content)
        return archive
    with tarfile.open(archive, "w:" + archive.suffix[1:].replace("tar", "")) as out:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            out.addfile(info, io.BytesIO(content))
    return archive


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_equals_its_folder(folder, tmp_path, load, expected, kind, wrapped):
    for litter in (".DS_Store", "1/Thumbs.db", "1/._a.jpg", "datasheet.md"):
        (folder / litter).write_text("x")
    where = (folder.parent, folder.name) if wrapped else (folder,)
    assert load(shutil.make_archive(tmp_path / "all", kind, *where)) == load(folder) == expected


def test_a_zip_from_a_mac_keeps_its_names(tmp_path, load):
    files = {"set/ZoXX/1.jpg": b"a", "set/Al/1.jpg": b"b", "__MACOSX/set/Al/._1.jpg": b"c"}
    archive = pack(tmp_path / "mac.zip", files)
    archive.write_bytes(archive.read_bytes().replace(b"XX", "ë".encode()))
    assert load(archive) == {"Zoë/1.jpg": ("Zoë", b"a"), "Al/1.jpg": ("Al", b"b")}


@pytest.mark.parametrize("name", ["", "s-*.tar", "s-{00..02}.tar", "s-0{0,1,2}.tar"])
def test_shards_give_back_labels_and_paths(tmp_path, photos, load, expected, name):
    shards = [{}, {}, {}]
    for key, (path, content) in enumerate(photos.items()):
        told = json.dumps({"label": path[0], "path": path}).encode()
        shards[key % 3] |= {f"{key}.jpg": content, f"{key}.cls": b"0", f"{key}.json": told}
    for number, files in enumerate(shards):
        pack(tmp_path / f"s-{number:02}.tar", files)
    assert load(tmp_path / name) == expected


def test_a_gap_in_a_range_of_shards_is_named(tmp_path, photos):
    pack(tmp_path / "s-0.tar", photos)
    with pytest.raises(UserError, match=r"s-1\.tar: no such shard"):
        list_source(tmp_path / "s-{0..1}.tar")


def test_labels_come_from_any_sidecar(tmp_path, load):
    files = {"a.cls": b"3\n", "b.txt": b"Ann\r\n", "c.json": b'{"label": 3.0}', "d.json": b"{"}
    found = load(pack(tmp_path / "s.tar", files | {f"{key}.jpg": b"x" for key in "abcd"}))
    labels = {path: label for path, (label, _) in found.items()}
    assert labels == {"a.jpg": "3", "b.jpg": "Ann", "c.jpg": "3", "d.jpg": "", "d.json": ""}


def test_a_caption_does_not_replace_a_folders_label(tmp_path, photos, load, expected):
    found = load(pack(tmp_path / "s.tar", photos | {"1/a.txt": b"at the beach"}))
    assert found == expected | {"1/a.txt": ("1", "not_an_image")}


def test_an_archive_per_person_keeps_the_folders(tmp_path, photos, load, expected):
    for person in "137":
        pack(tmp_path / f"{person}.zip", {k: v for k, v in photos.items() if k[0] == person})
    assert load(tmp_path) == expected


def test_a_hard_link_is_read_as_its_target(folder, tmp_path, load):
    (folder / "7/copy.jpg").hardlink_to(folder / "1/a.jpg")
    assert load(shutil.make_archive(tmp_path / "all", "tar", folder)) == load(folder)


@pytest.mark.parametrize("suffix", ["zip", "tar"])
@pytest.mark.parametrize("name", ["../x.jpg", "/a/x.jpg", "a/../../x.jpg", r"..\x.jpg", "C:/x.jpg"])
def test_a_path_outside_the_archive_is_refused(tmp_path, photos, suffix, name):
    with pytest.raises(UserError, match="outside its own folder"):
        list_source(pack(tmp_path / f"a.{suffix}", photos | {name: b"x"}))


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.XHDTYPE])
def test_a_tar_that_unpacks_too_far_is_refused_from_its_header(tmp_path, kind):
    info = tarfile.TarInfo("a/huge.jpg")
    info.size, info.type = 1 << 32, kind
    (tmp_path / "a.tgz").write_bytes(gzip.compress(info.tobuf(tarfile.GNU_FORMAT)))
    with pytest.raises(UserError, match="past the limit of 100 times"):
        list_source(tmp_path / "a.tgz")


def test_a_zip_that_unpacks_too_far_is_refused_from_its_directory(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as out:
        out.writestr("a/huge.jpg", b"x")
        out.filelist[0].file_size = 1 << 30
    with pytest.raises(UserError, match="past the limit of 100 times"):
        list_source(tmp_path / "a.zip")


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tar.gz", "a.tar.bz2", "a.tar.xz"])
@pytest.mark.parametrize("share", [0, 0.2, 0.3, 0.6])
def test_a_broken_download_never_passes_for_a_smaller_set(tmp_path, photos, name, share):
    whole = pack(tmp_path / name, photos).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(len(whole) * share)])
    with pytest.raises(UserError, match="damaged or cut short"):
        list_source(tmp_path / name)


def test_a_damaged_zip_member_is_dropped_and_the_rest_read(tmp_path, photos, load, expected):
    data = bytearray(pack(tmp_path / "a.zip", photos).read_bytes())
    data[40] ^= 0xFF
    (tmp_path / "a.zip").write_bytes(data)
    assert load(tmp_path / "a.zip") == expected | {"1/a.jpg": ("1", "corrupt")}


def test_only_changed_shards_are_read_again(tmp_path, monkeypatch):
    shards, cache, read = tmp_path / "shards", tmp_path / "cache", []
    for name in "ac":
        pack(shards / f"{name}.tar", {f"{name}/1.jpg": name.encode()})
    list_source(shards, cache)
    pack(shards / "b.tar", {"b/1.jpg": b"b"})
    fresh, members = list_source(shards), archives.tar_members
    monkeypatch.setattr(archives, "tar_members", lambda *a: read.append(a[0].name) or members(*a))
    assert list_source(shards, cache) == list_source(shards, cache) == fresh
    assert read == ["b.tar"]


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tar.gz"])
def test_content_that_changed_after_listing_is_refused_without_a_name(tmp_path, photos, name):
    listing = list_source(pack(tmp_path / name, photos))
    pack(tmp_path / name, dict.fromkeys(photos, b"other"))
    with pytest.raises(UserError, match=r"^A photo in the source was changed"):
        list(read_entries({"main": tmp_path / name}, listing))


def test_people_with_one_label_in_two_sources_stay_apart(folder, tmp_path):
    more = pack(tmp_path / "more.zip", {"1/a.jpg": b"other", "loose.jpg": b"loose"})
    locations = {"main": folder, "more": more}
    rows = list_sources(locations, tmp_path / "cache").take([1, 9, 10])
    assert rows["path"].to_pylist() == ["1/a.jpg", "more:1/a.jpg", "more:loose.jpg"]
    assert rows["label"].to_pylist() == ["1", "more:1", ""]
    assert list(read_entries(locations, rows)) == [b"1/a.jpg" * 40, b"other", b"loose"]


def test_a_chain_of_links_is_followed_and_a_ring_is_not(folder, tmp_path, load, expected):
    for name, target in {"x.jpg": "y.jpg", "y.jpg": "../3/a.jpg", "z.jpg": "z.jpg"}.items():
        (folder / "1" / name).symlink_to(target)
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(folder, "photos")
    assert load(tmp_path / "a.tar") == load(folder)
    assert load(folder)["1/x.jpg"] == ("1", expected["3/a.jpg"][1])


def test_archives_in_numbered_folders_are_one_source(photos, tmp_path, load, expected):
    for number, (path, content) in enumerate(photos.items()):
        (tmp_path / str(number % 2)).mkdir(exist_ok=True)
        with zipfile.ZipFile(tmp_path / f"{number % 2}/{number}.zip", "w") as archive:
            archive.writestr(f"WebFace260M/{path}", content)
    assert load(tmp_path) == expected
