import itertools
import shutil

import numpy as np
import PIL.Image
import pytest

from facewright.ingest.config import IngestConfig
from facewright.ingest.photos import ingest_photos
from facewright.sources.listing import list_source


@pytest.fixture
def ingest(offline_pack, tmp_path_factory):
    """Ingest a source into a new folder, in this process."""
    root, numbers = tmp_path_factory.mktemp("ingested"), itertools.count()

    def ingest(source, listing=None, workers=1, cache=None, **settings):
        listing, out = listing or list_source(source), root / str(next(numbers))
        config = IngestConfig(**settings)
        return ingest_photos(source, listing, out, offline_pack, config, b"tests", workers, cache)

    return ingest


@pytest.fixture(scope="session")
def contents():
    """Read all the files of a FaceSet."""

    def contents(faces):
        root = faces.store.root
        return {f.relative_to(root): f.read_bytes() for f in root.rglob("*") if f.is_file()}

    return contents


@pytest.fixture(scope="session")
def write_files():
    def write_files(root, files):
        for path, content in files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(content)
        return root

    return write_files


@pytest.fixture(scope="session")
def orl_files(orl_source):
    """The content of each ORL photo, by path."""
    files = sorted(orl_source.glob("*/*"))
    return {file.relative_to(orl_source).as_posix(): file.read_bytes() for file in files}


@pytest.fixture
def messy_source(orl_source, tmp_path):
    """Three good photos, one of them in no folder, and a file for each way to fail."""
    root = tmp_path / "source"
    folder = root / "Zoë Secret"
    folder.mkdir(parents=True)
    photo = orl_source / "person_01/0.png"
    for copy in (folder / "good.PNG", root / "loose.png"):
        shutil.copy(photo, copy)
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    sideways = PIL.Image.open(photo).transpose(PIL.Image.Transpose.ROTATE_90)
    sideways.save(folder / "sideways.jpg", exif=exif, quality=95)
    PIL.Image.fromarray(np.zeros((80, 80), np.uint8)).save(folder / "blank.png")
    (folder / "cut.png").write_bytes(photo.read_bytes()[:3000])
    (folder / "huge.pgm").write_bytes(b"P5 20000 20000 255\n")
    (folder / "notes.txt").write_text("notes")
    (folder / "page.jpg").write_text("<html>")
    (folder / "gone.jpg").symlink_to("nowhere")
    return root
