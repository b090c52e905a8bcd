import shutil

import numpy as np
import PIL.Image
import pytest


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
