"""Times the attributes stage and both gates on a generated manifest, with peak memory. Linux only.

    python benchmarks/validate.py --rows 42000000

The tables have WebFace42M's shape, 21 faces a person, and need about 130 bytes of disk a row.
Each runs in a process of its own, a gate from the imports to the Data Docs. The attributes stage
has no sheet, unless --sheet gives it one with a row per photo; its memory then has no limit.
"""

import argparse
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from facewright.attributes.table import write_attributes, write_unmatched
from facewright.attributes.vocabulary import RANGES, VOCABULARIES

FACES_PER_PERSON = 21
BATCH = 2**20 // FACES_PER_PERSON * FACES_PER_PERSON
LIMIT_GB = 4


def tables(start: int, rows: int) -> dict[str, pa.Table]:
    """Make some rows of each file. The last face of a batch repeats the photo of its first."""
    rng = np.random.default_rng(start)
    person = np.arange(rows) // FACES_PER_PERSON
    identities = rng.integers(2**63, size=person[-1] + 1)[person]
    labels = pa.array(person + start // FACES_PER_PERSON).cast(pa.string())
    digests = np.frombuffer(rng.bytes(32 * rows).hex().encode(), "S64").copy()
    digests[-1] = digests[0]
    corners = rng.random((rows, 4), np.float32) * 50 + np.float32([0, 0, 100, 100])
    found = np.arange(rows) % FACES_PER_PERSON != 1
    found[-1] = True

    def lists(values: np.ndarray) -> pa.Array:
        offsets = np.arange(rows + 1, dtype=np.int32) * values.shape[1]
        return pa.ListArray.from_arrays(offsets, values.ravel())

    manifest = {
        "face_id": rng.integers(2**63, size=rows),
        "identity_id": identities,
        "path": pc.binary_join_element_wise(labels, pa.array(np.arange(rows)).cast("string"), "/"),
        "label": labels,
        "sha256": pa.array(digests).cast(pa.string()),
        "box": lists(corners),
        "landmarks": lists(rng.random((rows, 10), np.float32) * 112),
        "score": rng.random(rows, np.float32),
        "reason": pc.if_else(found, None, "no_face"),
    }
    identities, faces = identities[found], int(found.sum())
    attributes = {
        name: pa.array(words).take(
            (identities if name in ("race", "gender") else rng.integers(99, size=faces))
            % len(words)
        )
        for name, words in VOCABULARIES.items()
    }
    for name in RANGES:
        attributes[name] = pa.array(rng.integers(900, size=faces) / 10).cast(pa.string())
    reasons = pc.if_else(rng.random(faces) < 0.9, "kept", "outlier")
    return {
        "faces/manifest.parquet": pa.table(manifest),
        "attributes/faces.parquet": pa.table(attributes),
        "decisions.parquet": pa.table({"identities": identities, "reasons": reasons}),
        "split.parquet": pa.table({"role": np.where(identities % 100 < 3, identities % 100, 0)}),
    }


def generate(folder: Path, rows: int) -> None:
    unmatched = pa.schema({"sheet": pa.string(), "line": pa.int64()}).empty_table()
    write_unmatched(folder / "attributes", unmatched)
    (folder / "faces").mkdir()
    with ExitStack() as files:
        writers = {}
        for start in range(0, rows, BATCH):
            for name, table in tables(start, min(BATCH, rows - start)).items():
                if name not in writers:
                    writer = pq.ParquetWriter(folder / name, table.schema, compression="zstd")
                    writers[name] = files.enter_context(writer)
                writers[name].write_table(table)


def cost(started: float) -> dict[str, float]:
    return {
        "seconds": round(time.perf_counter() - started, 1),
        "peak_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 2),
    }


def attach(folder: Path, sheet: bool) -> dict[str, float]:
    started = time.perf_counter()
    from facewright.attributes.attach import attach_attributes
    from facewright.attributes.labels import PINNED_SCHEMA

    manifest, labels = folder / "faces" / "manifest.parquet", PINNED_SCHEMA.empty_table()
    if sheet:
        paths = pq.read_table(manifest, columns=["path"])["path"]
        cells = {"sheet": "labels.csv", "age": "31", "gender": "male", "race": "white", "hat": "no"}
        columns = {name: pa.repeat(cell, len(paths)) for name, cell in cells.items()}
        rows = pa.table({"line": np.arange(len(paths)), "path": paths, **columns})
        labels = pa.concat_tables([labels, rows], promote_options="default")
    attributes = attach_attributes(manifest, labels).attributes
    write_attributes(folder / "attached", attributes, len(attributes))
    return cost(started) | {"faces": len(attributes), "columns": attributes.num_columns}


def validate(folder: Path, gate: str) -> dict[str, float]:
    started = time.perf_counter()
    from facewright.quality.cleaned import measure_cleaned
    from facewright.quality.data_docs import artifacts
    from facewright.quality.gate import run_gate
    from facewright.quality.manifest import StoredFaces
    from facewright.quality.raw import measure_raw
    from facewright.workspace.one_shot_settings import one_shot_settings

    config = one_shot_settings(None, []).quality
    stored = StoredFaces(folder / "faces", folder / "attributes")
    if gate == "raw":
        measures, _ = measure_raw(stored, config.columns, None)
    else:
        files = folder / "decisions.parquet", folder / "split.parquet"
        measures, _ = measure_cleaned(stored, *files, config.columns, None)
    outcome = run_gate(gate, measures, getattr(config, gate), config.columns)
    artifacts(outcome)
    return cost(started) | {
        "checks_run": len(outcome.validation.results),
        "checks_failed": len(outcome.having("failed")),
        "repeated_photos": measures["repeated_photo_share"].rows,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=42_000_000)
    parser.add_argument("--scratch", type=Path, help="where to put the tables for the while")
    parser.add_argument("--sheet", action="store_true", help="join a sheet of four attributes")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(dir=options.scratch) as scratch,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        pool.apply(generate, (Path(scratch), options.rows))
        results = {gate: pool.apply(validate, (Path(scratch), gate)) for gate in ("raw", "clean")}
        attached = pool.apply(attach, (Path(scratch), options.sheet))
    print(json.dumps({"rows": options.rows, "attributes": attached, **results}, indent=1))
    if results["raw"]["repeated_photos"] != len(range(0, options.rows - 1, BATCH)):
        sys.exit("The planted copies were miscounted.")
    limited = [*results.values(), *([] if options.sheet else [attached])]
    if any(result["peak_gb"] >= LIMIT_GB for result in limited):
        sys.exit(f"A stage took {LIMIT_GB} GB or more.")


if __name__ == "__main__":
    main()
