"""Times `facewright evaluate ijb` beside InsightFace's eval_ijbc.py, at IJB-C's size, on one core.

    python benchmarks/ijb.py --insightface ~/insightface

Both read the same generated lists and embeddings, and end with the table of TAR at FAR. The peer is
the script's own code, taken from the checkout, without its imports for models and plots.
Linux only.
"""

import argparse
import ast
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

FACES, PEOPLE, PROBES, GENUINE, PAIRS, DIM = 469_375, 3531, 19_593, 19_557, 15_658_489, 512
GALLERY_FACES, FIRST_GALLERY = 11_856, 1772
RATES = [f"1e-{power}" for power in range(6, 0, -1)]
SCRIPT = "recognition/arcface_torch/eval_ijbc.py"


def write(file: Path, separator: str, header: str, *columns: np.ndarray) -> None:
    import pyarrow as pa
    import pyarrow.csv

    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style="none"
    )
    with file.open("wb") as stream:
        stream.write(header.encode())
        table = pa.table(columns, names=list(map(str, range(len(columns)))))
        pyarrow.csv.write_csv(table, stream, options)


def generate(root: Path) -> None:
    """Write IJB-C's counts of faces, templates and pairs, with errors like a good model's."""
    random, meta = np.random.default_rng(0), root / "meta"
    meta.mkdir(parents=True)
    people = np.r_[np.arange(PEOPLE), random.integers(PEOPLE, size=PROBES)]
    ids = np.sort(random.choice(190_000, PEOPLE + PROBES, replace=False)) + 1

    def spread(faces: int, templates: int) -> np.ndarray:
        shares = random.lognormal(0, 1, templates)
        return 1 + random.multinomial(faces - templates, shares / shares.sum())

    sizes = np.r_[spread(GALLERY_FACES, PEOPLE), spread(FACES - GALLERY_FACES, PROBES)]
    templates = np.repeat(np.arange(len(ids)), sizes)
    media = np.cumsum((np.diff(templates, prepend=-1) > 0) | (random.random(FACES) < 0.25))
    names = np.char.add(np.arange(1, FACES + 1).astype(str), ".jpg")
    points = random.uniform(20, 200, (10, FACES)).round(3)
    scores = random.beta(20, 1, FACES).round(3)
    write(meta / "ijbc_face_tid_mid.txt", " ", "", names, ids[templates], media)
    write(meta / "ijbc_name_5pts_score.txt", " ", "", names, *points, scores)
    header = "TEMPLATE_ID,SUBJECT_ID,FILENAME,SIGHTING_ID,FACE_X,FACE_Y,FACE_WIDTH,FACE_HEIGHT\n"
    lists = np.digitize(templates, [FIRST_GALLERY, PEOPLE])
    for at, name in enumerate(["gallery_G1", "gallery_G2", "probe_mixed"]):
        columns = ids[templates], people[templates], names, media, *points[:4].astype(int)
        write(meta / f"ijbc_1N_{name}.csv", ",", header, *(one[lists == at] for one in columns))

    same = np.arange(PEOPLE)[:, None] == people[PEOPLE:]
    listed = np.zeros(same.size, bool)
    listed[random.choice(np.flatnonzero(~same), PAIRS - GENUINE, replace=False)] = True
    listed[np.flatnonzero(same)[:GENUINE]] = True
    first, second = np.nonzero(listed.reshape(same.shape))
    labels = same[first, second].astype(np.int8)
    write(meta / "ijbc_template_pair_label.txt", " ", "", ids[first], ids[PEOPLE + second], labels)

    centres = random.standard_normal((PEOPLE, DIM), np.float32)[people]
    centres += random.lognormal(-0.3, 0.7, (len(ids), 1)) * random.standard_normal(centres.shape)
    vectors = np.lib.format.open_memmap(root / "E.npy", "w+", np.float32, (FACES, DIM))
    for at in range(0, FACES, 8192):
        block = centres[templates[at : at + 8192]]
        vectors[at : at + 8192] = block + random.standard_normal(block.shape, np.float32)


def peer(checkout: Path, root: Path) -> None:
    """Call the script's functions in its order, and read its table at the nearest ROC points."""
    import pandas as pd
    import sklearn.preprocessing
    from sklearn.metrics import roc_curve

    vars(np)["int"] = int  # which NumPy has since removed
    tree = ast.parse((checkout / SCRIPT).read_text(encoding="utf-8"))
    tree.body = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    script = {"np": np, "pd": pd, "sklearn": sklearn}
    exec(compile(tree, SCRIPT, "exec"), script)
    meta = root / "meta"
    with redirect_stdout(None):
        templates, media = script["read_template_media_list"](meta / "ijbc_face_tid_mid.txt")
        *pairs, same = script["read_template_pair_list"](meta / "ijbc_template_pair_label.txt")
        lines = (meta / "ijbc_name_5pts_score.txt").read_text().splitlines()
        weights = np.array([line.split(" ")[-1] for line in lines]).astype(np.float32)
        vectors = np.load(root / "E.npy") * weights[:, None]
        pooled = script["image2template_feature"](vectors, templates, media)
        scores = script["verification"](*pooled, *pairs)
    np.save(root / "scores.npy", scores)
    far, tar = (axis[::-1] for axis in roc_curve(same, scores)[:2])
    print(json.dumps({"tar_at_far": {x: tar[np.abs(far - float(x)).argmin()] for x in RATES}}))


def largest_difference(root: Path) -> float:
    from facewright.evaluation.config import Pooling
    from facewright.evaluation.ijb import compare_templates
    from facewright.evaluation.ijb_lists import read_ijb
    from facewright.evaluation.templates import pool_templates
    from facewright.jobs.listed_vectors import stored_vectors

    protocol = read_ijb(root)
    pooled = pool_templates(protocol, stored_vectors(root / "E.npy", FACES, "", False), Pooling())
    scores = compare_templates(protocol, pooled.vectors).scores
    return float(np.abs(scores - np.load(root / "scores.npy")).max())


def measure(name: str, *command: str | Path) -> float:
    """Run a command, print its costs and its table, and give its CPU time."""
    env = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
    env |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *command], env=env, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed")
    seconds, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    table = " ".join(f"{json.loads(output)['tar_at_far'][rate]:.4f}" for rate in RATES)
    print(f"{name}: {seconds:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss / 1024:,.0f} MB at most")
    print(f"  TAR at FAR {RATES[0]} to {RATES[-1]}: {table}", flush=True)
    return cpu


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--insightface", type=Path, help="a checkout; without it, no peer is run")
    parser.add_argument("--data", type=Path, help="keep the 1.3 GB of generated files here")
    parser.add_argument("--step", choices=["generate", "peer"], help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.step:
        generate(args.data) if args.step == "generate" else peer(args.insightface, args.data)
        return
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # every contender inherits this
    with tempfile.TemporaryDirectory() as scratch:
        root = args.data or Path(scratch) / "IJBC"
        if not root.exists():  # in a child, whose peak memory the contenders then do not inherit
            subprocess.run(
                [sys.executable, __file__, "--step=generate", "--data", root], check=True
            )
        command = "evaluate", "ijb", "--root", root, "--embeddings", root / "E.npy", "--json"
        ours = measure("Facewright, with 1:N and intervals", "-m", "facewright", *command)
        if args.insightface:
            step = "--step=peer", "--insightface", args.insightface, "--data", root
            theirs = measure("eval_ijbc.py, 1:1 only", __file__, *step)
            print(f"{theirs / ours:.1f} times faster by CPU time")
            print(f"Largest difference in {PAIRS:,} scores: {largest_difference(root):.1e}")


if __name__ == "__main__":
    main()
