"""Only new photos are worked on, and the results are those of a fresh run."""

import shutil
import signal
import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest

from facewright.ingest import cache as caching
from facewright.ingest import find
from facewright.ingest.cache import open_cache, recipe_hash
from facewright.ingest.embeddings import embed_faces
from facewright.models.embed import Recogniser

KILLED_ON_THE_SIXTH_PHOTO = """
import itertools, os, signal, sys
from pathlib import Path
from facewright.ingest import cache, find
from facewright.ingest.config import IngestConfig
from facewright.ingest.photos import ingest_photos
from facewright.models.packs import find_pack
from facewright.sources.listing import list_source

def extract(*arguments, real=find.extract, calls=itertools.count()):
    if next(calls) == 5:
        os.kill(os.getpid(), signal.SIGKILL)
    return real(*arguments)

find.extract, find.PHOTOS_PER_CHUNK, cache._SECONDS_BETWEEN_SAVES = extract, 2, 0
source, out, kept = map(Path, sys.argv[1:])
ingest_photos(source, list_source(source), out, find_pack("offline"), IngestConfig(), b"", 1, kept)
"""


@pytest.fixture
def source(orl_files, write_files, tmp_path):
    files = dict(list(orl_files.items())[::40]) | {"person_01/page.jpg": b"<html>"}
    return write_files(tmp_path / "source", files)


@pytest.fixture
def run(source, ingest, contents, offline_pack, tmp_path):
    """Ingest and embed. Give the photos searched, the faces embedded, and all that resulted."""

    def run(cache=tmp_path / "cache", **settings):
        with (
            patch.object(find, "extract", wraps=find.extract) as extract,
            patch.object(Recogniser, "embed", autospec=True, side_effect=Recogniser.embed) as embed,
        ):
            faces = ingest(source, cache=cache, **settings)
            vectors = embed_faces(faces, offline_pack.recogniser, 1, cache)
        embedded = sum(len(call.args[1]) for call in embed.call_args_list)
        return extract.call_count, embedded, (contents(faces), vectors.tobytes())

    return run


def segments(tmp_path, kind):
    return sorted((tmp_path / "cache" / kind).iterdir())


def test_only_new_and_changed_photos_are_worked_on(
    run, source, orl_files, write_files, monkeypatch
):
    monkeypatch.setattr(find, "_WINDOW", 5)
    assert run()[:2] == (11, 10)
    new = {"person_05/new.png": orl_files["person_05/7.png"]}
    write_files(source, new | {"person_01/0.png": orl_files["person_01/1.png"]})
    (source / "person_09").rename(source / "renamed")
    assert run() == (2, 2, run(cache=None)[2])
    assert run() == (0, 0, run(cache=None)[2])


def test_another_setting_is_worked_out_afresh(run, tmp_path):
    run()
    assert run(choose="central")[0] == 11
    assert len(segments(tmp_path, "faces")) == 1


def test_the_recipe_follows_the_code_and_the_model(tmp_path):
    recipes = set()
    for code, model in (("a", "one"), ("a", "one"), ("b", "one"), ("a", "two")):
        (tmp_path / "module.py").write_text(code)
        recipes.add(recipe_hash(tmp_path / "module.py", model))
    assert len(recipes) == 3


def test_a_photo_that_has_gone_leaves_the_cache(run, source, tmp_path):
    run()
    shutil.rmtree(source / "person_01")
    assert run()[:2] == (0, 0)
    for kind in ("faces", "embeddings"):
        assert [len(pa.ipc.open_file(f).read_all()) for f in segments(tmp_path, kind)] == [9]


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda data: data[:-99], lambda data: data[:3000] + b"flip" + data[3004:]],
    ids=["empty", "cut", "changed"],
)
def test_a_damaged_segment_is_worked_out_again(damage, run, tmp_path):
    first = run()
    for file in (*segments(tmp_path, "faces"), *segments(tmp_path, "embeddings")):
        file.write_bytes(damage(file.read_bytes()))
    assert run() == first


def test_a_killed_ingest_resumes(run, source, tmp_path):
    command = [sys.executable, "-c", KILLED_ON_THE_SIXTH_PHOTO, source, tmp_path / "out"]
    assert subprocess.run([*command, tmp_path / "cache"]).returncode == -signal.SIGKILL
    assert not (tmp_path / "out").exists()
    searched, _, results = run()
    assert (searched, results) == (11 - 4, run(cache=None)[2])


@pytest.mark.parametrize("segment_bytes", [300, 1 << 20])
def test_the_cache_acts_as_a_dict_of_the_last_runs_inputs(segment_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(caching, "_SEGMENT_BYTES", segment_bytes)
    rng, before = np.random.default_rng(0), np.arange(0)
    for step in range(30):
        inputs = rng.permutation([*before[step % 2 :], *rng.integers(0, 99, 3)])
        keys = pa.chunked_array([inputs.astype(str)], pa.string())
        with open_cache(tmp_path / "cache", "recipe", keys) as cache:
            assert np.array_equal(cache.known, np.isin(inputs, before))
            for rows, found in cache.get(np.arange(len(inputs))):
                assert np.array_equal(found["square"], inputs[rows] ** 2)
            if len(new := np.flatnonzero(~cache.known)):
                cache.put(new, pa.table({"square": inputs[new] ** 2}))
        before = inputs
        assert len(list((tmp_path / "cache").iterdir())) <= 5 + 40 * len(inputs) // segment_bytes
