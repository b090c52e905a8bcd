"""Counts the faces that `facewright anonymize` and `deface` leave exposed, and times both.

    pip install --no-deps --target peers deface imageio imageio-ffmpeg tqdm scikit-image
    python benchmarks/anonymize.py DATA --peers peers

DATA holds crowds/ (photos and boxes.csv), video/ and lfw/images. Both tools run as commands, and
are judged by the files that they write. A face is covered if the tool's flat colour has taken the
place of at least 90% of the ellipse inside its true box.
"""

import argparse
import csv
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
import pyarrow.parquet as pq
from scipy.interpolate import interp1d

from facewright.anonymize.painters import FILL, Target
from facewright.anonymize.photo import read_photo
from facewright.anonymize.setup import choose_setup, load_tools
from facewright.cleaning.stored import FILE
from facewright.ingest.embeddings import load_embeddings
from facewright.models.detect import load_detector
from facewright.models.packs import find_pack

_COVERED, _TOLERANCE, _LEAST_HEIGHT = 0.9, 12, 20
_TRUTH = Path(__file__).with_name("anonymize_boxes.json")
_REFERENCES, _EVERY = 5, 20
_WIDTH, _HEIGHT, _RATE, _SHOT = 1280, 720, 30, 150


class Tool(NamedTuple):
    name: str
    command: list[str]
    """With IN and OUT for the files."""
    grey: int
    env: dict[str, str]

    def run(self, source: Path, out: Path) -> tuple[float, float, float]:
        """Give the seconds that it took, on the clock and of CPU, and its peak megabytes."""
        command = [{"IN": source, "OUT": out}.get(word, word) for word in self.command]
        started, pipes = time.perf_counter(), {"stdout": PIPE, "stderr": STDOUT}
        with Popen(command, env=os.environ | self.env, text=True, **pipes) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{self.name} failed on {source}:\n{output}")
        return time.perf_counter() - started, sum(usage[:2]), usage.ru_maxrss / 1024


def pictures(file: Path) -> Iterator[Any]:
    with av.open(str(file)) as container:
        yield from (frame.to_ndarray(format="rgb24") for frame in container.decode(video=0))


def as_video(gif: Path, file: Path) -> Path:
    """Copy a GIF without loss, as deface takes one for a photo and fails."""
    with av.open(str(file), "w") as out:
        stream = out.add_stream("ffv1", 12)
        stream.height, stream.width = next(pictures(gif)).shape[:2]
        stream.pix_fmt = "bgr0"
        for image in pictures(gif):
            out.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        out.mux(stream.encode(None))
    return file


def judge(source: Path, out: Path, grey: int, truth: list[Any]) -> tuple[int, int, float]:
    """Count exposed faces and the frames that have one, and give the share of pixels painted."""
    faces, frames, painted = 0, 0, []
    for old, new, boxes in zip(pictures(source), pictures(out), truth, strict=True):
        old, new = (cv2.resize(image, old.shape[1::-1]) for image in (old, new))
        was, flat = (
            cv2.inRange(image, (grey - _TOLERANCE,) * 3, (grey + _TOLERANCE,) * 3) > 0
            for image in (old, new)
        )
        painted.append(np.mean(flat & ~was))
        exposed = 0
        for x, y, width, height in boxes:
            face = np.zeros(flat.shape, np.uint8)
            cv2.ellipse(face, ((x + width / 2, y + height / 2), (width, height), 0), 1, -1)
            # Pixels that had the colour already say nothing either way.
            exposed += flat[(face > 0) & ~was].mean() < _COVERED
        faces, frames = faces + exposed, frames + bool(exposed)
    return faces, frames, float(np.mean(painted))


def crowds(folder: Path) -> dict[Path, list[Any]]:
    truth: dict[Path, list[Any]] = {}
    with (folder / "boxes.csv").open() as file:
        for row in csv.DictReader(file):
            if int(row["height"]) >= _LEAST_HEIGHT:
                box = [int(row[key]) for key in ("x", "y", "width", "height")]
                truth.setdefault(folder / row["file"], [[]])[0].append(box)
    return truth


def videos(folder: Path) -> dict[Path, list[Any]]:
    """Join up the boxes that dlib's CNN detector, which neither tool uses, gave every 5th frame."""
    truth = {}
    for name, labelled in json.loads(_TRUTH.read_bytes()).items():
        frames = list(map(int, labelled))
        between = interp1d(frames, list(labelled.values()), axis=0)
        truth[folder / name] = between(np.arange(frames[-1] + 1)).tolist()
    return truth


def street(lfw: Path, file: Path, frames: int) -> list[Any]:
    """Make a 720p clip in which LFW heads of 20 to 200 px cross a moving background."""
    random, photos, truth = np.random.default_rng(7), sorted(lfw.glob("*/*.jpg")), []
    head = np.zeros((250, 250), np.uint8)
    cv2.ellipse(head, (125, 125), (80, 105), 0, 0, 360, 1, -1)
    with av.open(str(file), "w") as out:
        stream = out.add_stream("libx264", _RATE, {"crf": "20", "preset": "ultrafast"})
        stream.width, stream.height = _WIDTH, _HEIGHT
        for index in range(frames):
            if (now := index % _SHOT) == 0:
                blotches = random.integers(30, 230, (18, 40, 3), np.uint8)
                scene = cv2.resize(blotches, (_WIDTH + 2 * _SHOT, _HEIGHT), None, 0, 0, 2)
                people = [
                    (cv2.imread(str(photos[random.integers(len(photos))]))[..., ::-1], height, y)
                    for height, y in [(200, 170), (100, 400), (60, 530), (35, 620), (20, 685)]
                ]
                starts, speeds = random.uniform(300, 980, 5), random.uniform(-1.5, 1.5, 5)
            image, boxes = scene[:, 2 * now : 2 * now + _WIDTH].copy(), []
            for (photo, height, y), x in zip(people, starts + speeds * now, strict=True):
                side = 2 * height  # an LFW face is half of its photo
                left, top = round(x) - height, y - height
                mask = cv2.resize(head, (side, side), interpolation=cv2.INTER_NEAREST)
                rows, columns = np.nonzero(mask)
                small = cv2.resize(photo, (side, side), interpolation=cv2.INTER_AREA)
                image[rows + top, columns + left] = small[rows, columns]
                boxes.append([x - 0.38 * height, y - 0.48 * height, 0.76 * height, height])
            truth.append(boxes)
            out.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        out.mux(stream.encode(None))
    return truth


def consent(embedded: Path) -> None:
    """Print how often reference photos let through their own person, and a stranger."""
    vectors, recogniser = load_embeddings(embedded)
    people = np.unique(pq.read_table(embedded / "faces.parquet")["label"], return_inverse=True)[1]
    least = json.loads(FILE.read_bytes())[recogniser]["labels"]["same_person"]
    passes = vectors @ vectors.T >= least
    photos = [np.flatnonzero(people == person) for person in np.unique(people)]
    for count in (1, _REFERENCES):
        own, others = np.zeros(2), np.zeros(2)  # let through, and tried
        for rows in photos:
            for start in range(0, len(rows) - count + 1, count):
                given = rows[start : start + count]
                passed = passes[given].any(axis=0)
                own += passed[rows].sum() - passed[given].sum(), len(rows) - count
                others += passed.sum() - passed[rows].sum(), len(people) - len(rows)
        print(
            f"With {count} for reference: {own[0] / own[1]:.1%} of the person's other "
            f"photos pass, and {others[0] / others[1]:.4%} of other people's "
            f"({others[0]:,.0f} of {others[1]:,.0f})"
        )


def drawing(lfw: Path, generator: Path) -> None:
    """Time all that a generator adds to a face that has been found, on one core."""
    cv2.setNumThreads(1)
    tools = load_tools(choose_setup(None, "offline", None, [], None, False, generator))
    detector, seconds, drawn = load_detector(find_pack("offline")), np.zeros(2), 0
    alike = np.zeros(2, int)
    photos = sorted(lfw.glob("*/*_0001.jpg"))[::_EVERY]
    for track, file in enumerate(photos):
        old = read_photo(file).image
        face, new = detector.main_face(old), old.copy()
        target, started = Target(face, face.box_xyxy, track, True), time.process_time()
        if tools.painter(new, target._replace(shape=tools.painter.study(old, target))):
            painted = time.process_time()
            both = (tools.judge.embed(of, [face]) for of in (old, new))
            alike += np.ravel(tools.judge.compare(*both))
            seconds, drawn = seconds + np.diff([started, painted, time.process_time()]), drawn + 1
    print(
        f"{drawn} of {len(photos)} faces drawn, of which {alike[0] - alike[1]} would be drawn "
        f"again and {alike[1]} filled; "
        f"{drawn / seconds[0]:.0f} a CPU-second, and {drawn / seconds.sum():.0f} with the check"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--peers", type=Path, default=Path("peers"), help="where deface is installed"
    )
    parser.add_argument("--only", choices=["crowds", "videos", "speed"])
    parser.add_argument("--frames", type=int, default=150, help="of the 720p clip")
    parser.add_argument("--embedded", type=Path, help="what `embed --models offline` wrote")
    parser.add_argument("--generator", type=Path, help="time this one, and nothing else")
    arguments = parser.parse_args()
    if arguments.generator:
        drawing(arguments.data / "lfw" / "images", arguments.generator)
        return
    if arguments.embedded:
        consent(arguments.embedded)
        return
    ours = [sys.executable, "-m", "facewright", "anonymize", "IN", "OUT"]
    centerface = str(arguments.peers / "deface" / "centerface.onnx")
    theirs = [sys.executable, "-m", "deface.deface", "IN", "-o", "OUT", "--replacewith", "solid"]
    offline, *rivals = [
        Tool("facewright, offline pack", [*ours, "--models", "offline"], FILL, {}),
        Tool("facewright, CenterFace", [*ours, "--detector", centerface], FILL, {}),
        Tool("deface", theirs, 0, {"PYTHONPATH": str(arguments.peers)}),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        for part in [arguments.only] if arguments.only else ["crowds", "videos", "speed"]:
            if part == "crowds":
                truths = crowds(arguments.data / "crowds")
            elif part == "videos":
                truths = videos(arguments.data / "video")
            else:
                clip = Path(scratch) / "720p.mp4"
                truths = {clip: street(arguments.data / "lfw" / "images", clip, arguments.frames)}
            for source, truth in truths.items():
                print(f"{source.name}: {sum(map(len, truth))} faces in {len(truth)} frames")
                for tool in rivals if part == "speed" else [offline, *rivals]:
                    out = Path(scratch) / ("out.png" if part == "crowds" else "out.mp4")
                    given = source
                    if tool.name == "deface" and source.suffix == ".gif":
                        given = as_video(source, Path(scratch) / "gif.mkv")
                    seconds, cpu, peak = tool.run(given, out)
                    faces, frames, painted = judge(source, out, tool.grey, truth)
                    out.unlink()
                    print(
                        f"  {tool.name:25} {faces:3} faces exposed, in {frames:3} frames; "
                        f"{painted:5.1%} painted; {seconds:5.1f} s, {cpu:5.1f} s of CPU; "
                        f"{len(truth) / seconds:5.1f} frames/s; {peak:.0f} MB",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
