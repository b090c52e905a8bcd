"""Time and memory of the ledger and the gallery, on generated decisions of every reason.

python benchmarks/review.py [--rows 1000000]
"""

import argparse
import resource
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from playwright.sync_api import sync_playwright

from facewright.cleaning.choices import read_choices
from facewright.cleaning.decisions import Decisions, Reason
from facewright.cleaning.ledger import ledger_of_inputs, write_ledger
from facewright.cleaning.review import Review
from facewright.data.crops import encode_crop
from facewright.demo.orl import orl_photos
from facewright.reports.gallery import Gallery, closest_calls
from facewright.reports.review_pages import write_review

FACES_PER_LABEL, CHOICES = 50, 10_000
QUIET = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]


@contextmanager
def timed(step: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{step:<16}{wall:6.2f} s, {cpu:6.2f} s of this process's CPU, peak {peak:.2f} GB")


def generated(rows: int) -> tuple[pa.Table, Decisions]:
    """Half of the faces are kept, and the rest are spread over the other reasons."""
    rng, numbers = np.random.default_rng(0), np.arange(rows)
    labels = numbers // FACES_PER_LABEL
    names = pc.binary_join_element_wise("person", pa.array(labels).cast(pa.string()), "_")
    columns = {"path": numbers, "label": names, "face_id": numbers, "identity_id": labels}
    decisions = Decisions.undecided(labels, 1)
    decisions.reasons[:] = rng.integers(len(Reason), size=rows) * (numbers % 2)
    decisions.scores[:], decisions.thresholds[:] = rng.random(rows), 0.5
    decisions.compared_with[:] = rng.permutation(labels)
    return pa.table(columns | {"reason": pa.nulls(rows, pa.string())}), decisions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    inputs, decisions = generated(parser.parse_args().rows)
    photo = next(iter(orl_photos().values()))[0]
    crop = encode_crop(np.ascontiguousarray(np.atleast_3d(photo)[:112, :112, [0, 0, 0]]))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        lines = [f"drop,{row}" for row in range(CHOICES)]
        (folder / "choices.csv").write_text("\n".join(["choice,path", *lines]))
        with timed("choices"):
            review = Review.of(read_choices(folder / "choices.csv"), inputs)
        with timed("ledger and CSV"):
            write_ledger(folder, ledger_of_inputs(inputs, decisions, review))
        with timed("gallery"):
            gallery = Gallery(closest_calls(inputs, decisions), lambda at: [crop] * len(at), [])
            write_review(folder / "review", gallery, review, inputs, "")
        size = sum(file.stat().st_size for file in (folder / "review").rglob("*.*"))
        print(f"The gallery takes {size / 1e6:.0f} MB, with crops of {len(crop) / 1e3:.1f} kB.")
        with sync_playwright() as playwright:
            chromium = shutil.which("chromium")
            page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
            with timed("opening a page"):
                page.goto((folder / "review/index.html").as_uri())
                page.wait_for_selector("article img")


if __name__ == "__main__":
    main()
