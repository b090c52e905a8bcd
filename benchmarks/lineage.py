"""The time of `facewright lineage`, start-up included, on a generated history.

python benchmarks/lineage.py NEW_FOLDER [--faces 1000000] [--versions 20]

Each version has new photos and new scores in every round, so no two share a table.
"""

import argparse
import hashlib
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa
from dvc.repo import Repo

from facewright.cleaning.choices import NO_CHOICES_YET
from facewright.cleaning.decisions import Decisions, Reason
from facewright.cleaning.split import Role
from facewright.data.ids import content_id, face_id, identity_id
from facewright.data.tables import sort_table, write_table
from facewright.lineage.environment import present_environment
from facewright.lineage.records import RunRecord, save_record
from facewright.lineage.steps import CHOICES, SALT, Step, Summary
from facewright.workspace.graph import silence_dvc
from facewright.workspace.objects import md5, object_name

THE_SALT, SHARDS, FACES_PER_PERSON = b"generated", 8, 50


def manifest_of(paths: Sequence[str], hashes: Sequence[str], reasons: Sequence[Any]) -> pa.Table:
    """Make the columns of a manifest that lineage reads, in the order that ingest leaves."""
    labels = [path.rpartition("/")[0] for path in paths]
    ids = {label: identity_id(THE_SALT, label) for label in set(labels)}
    people = np.array([ids[label] for label in labels])
    columns = {
        "face_id": [face_id(THE_SALT, *photo) for photo in zip(paths, hashes, strict=True)],
        "identity_id": people,
        "content_id": list(map(content_id, hashes)),
        "path": paths,
        "label": labels,
        "reason": pa.array(reasons, pa.string()),
        "shard": people % SHARDS,
    }
    return sort_table(sort_table(pa.table(columns), "path"), "shard")


class Generated:
    """A workspace whose runs are written straight into its history and DVC's cache."""

    def __init__(self, root: Path) -> None:
        self.root, self.runs = root, 0
        (root / "conf").mkdir(parents=True)
        (root / "conf/config.yaml").write_text(
            "defaults: [facewright, _self_]\nsource: {path: x}\n"
        )
        (root / "inputs").mkdir()
        (root / SALT).write_bytes(THE_SALT)
        subprocess.run(["git", "init", "-q", root], check=True)
        silence_dvc()
        with Repo.init(str(root)) as repo:
            repo.add(str(root / SALT))

    def store(self, content: bytes | pa.Table | Decisions | Mapping[str, Any]) -> str:
        if isinstance(content, Mapping):
            listing = [{"md5": self.store(x), "relpath": name} for name, x in content.items()]
            return self._keep(json.dumps(listing).encode(), ".dir")
        return self._keep(content, "")

    def _keep(self, content: bytes | pa.Table | Decisions, ending: str) -> str:
        with tempfile.TemporaryDirectory(dir=self.root) as scratch:
            file = Path(scratch, "object")
            if isinstance(content, bytes):
                file.write_bytes(content)
            elif isinstance(content, Decisions):
                content.save(file)
            else:
                write_table(file, content, "generated", 1)
            target = self.root / ".dvc/cache" / object_name(digest := md5(file) + ending)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(file, target)
        return digest

    def run(
        self,
        manifest: pa.Table,
        roles: Any,
        decided: Sequence[Decisions],
        whole: bool = True,
        pack: str = "pack",
        licence: str = "CC BY 4.0",
    ) -> RunRecord:
        """Record a round for each of `decided` but the last. Every student is promoted.

        Unless `whole`, the run ends with the dataset.
        """
        self.runs += 1
        files, steps = {SALT: md5(self.root / SALT)}, []

        def step(name: str, deps: list[str], out: str, content: Any, **more: Any) -> None:
            files[out] = self.store(content)
            more.setdefault("params", {})
            read = {path: files[path] for path in deps}
            steps.append(Step(name=name, deps=read, outs={out: files[out]}, made=True, **more))

        def trained(name: str, deps: list[str], out: str, **more: Any) -> None:
            weights = f"{name} of run {self.runs}".encode()
            sha256 = hashlib.sha256(weights).hexdigest()
            step(name, deps, out, {"model.onnx": weights}, sha256=sha256, **more)

        pins = {"ingest": {"shards": SHARDS}, "pins.recogniser": f"sha256-{pack}"}
        step("preflight", [], CHOICES, NO_CHOICES_YET.encode())
        step("ingest", [SALT, CHOICES], "out/faces", {"manifest.parquet": manifest}, params=pins)
        step("split", ["out/faces"], last := "out/split.parquet", pa.table({"role": roles}))
        for number, decisions in enumerate(decided[:-1], start=1):
            teacher = f"out/rounds/{number}/teacher"
            if number == 1:
                step("teacher@1", [last], teacher, {"model.onnx": pack.encode()})
            else:
                trained(f"teacher@{number}", [last], teacher, found=Summary(verdict="promoted"))
            last = f"out/rounds/{number}/cleaned"
            step(f"clean@{number}", [teacher], last, {"faces.parquet": decisions})
        unchosen = {"pins.choices": "none"}
        step("deduplicate", [last], "out/dataset", {"faces.parquet": decided[-1]}, params=unchosen)
        if whole:
            trained("train", ["out/dataset"], "out/model")
            trained("train_deid", ["out/dataset"], "out/generator")
            step("release", ["out/generator"], "out/release", {"faces": b"%d" % self.runs})
        sources = [{"name": "main", "licence": licence, "consent": "written"}]
        about = {"pack": "generated", "licences": ["A pack: MIT"], "sources": sources}
        rounds = {
            str(n): {"after": "out/gates/raw", "tested": SALT} for n in range(1, len(decided))
        }
        graph = {"rounds": rounds, "last": len(rounds), "tested": SALT, "test_sets": {}}
        record = RunRecord(
            id=hashlib.sha256(b"%d" % self.runs).hexdigest()[:32],
            at=datetime(2020, 1, 1, tzinfo=UTC) + timedelta(days=self.runs),
            outcome="finished",
            model=f"models:/facewright/{self.runs}" if whole else None,
            environment=present_environment(),
            params={"pins": {"report": about, **graph}},
            steps=steps,
        )
        save_record(self.root, record)
        return record


def _decisions(people: Any, number: int, random: np.random.Generator) -> Decisions:
    decisions = Decisions.undecided(people, number)
    everyone, scores = np.arange(len(people)), random.random(len(people), np.float32)
    decisions.record(everyone, Reason.KEPT, scores, 0.1, people)
    decisions.reasons[scores < 0.1] = Reason.OUTLIER
    moved = np.flatnonzero(scores < 0.02)
    decisions.record(moved, Reason.MOVED, 0.9, 0.8, random.choice(people, len(moved)))
    return decisions


def generate(root: Path, faces: int, versions: int) -> None:
    generated, random, most = Generated(root), np.random.default_rng(0), faces * 103 // 100
    paths = [f"Person {n // FACES_PER_PERSON:06}/{n:08}.jpg" for n in range(most)]
    hashes = [hashlib.sha256(path.encode()).hexdigest() for path in paths]
    everything = manifest_of(paths, hashes, [None if n % 100 else "no_face" for n in range(most)])
    arrival = random.permutation(most)
    for count in np.linspace(faces * 1.011, most, versions):
        manifest = everything.filter(arrival < count)
        people = manifest["identity_id"].filter(manifest["reason"].is_null()).to_numpy()
        roles = np.where(people % 10, Role.TRAIN, Role.TEST)
        generated.run(manifest, roles, [_decisions(people, n, random) for n in (1, 2, 3, 3)])
    subprocess.run(["git", "add", "history"], cwd=root, check=True)
    author = ["-c", "user.name=x", "-c", "user.email=x@localhost"]
    subprocess.run(["git", *author, "commit", "-qm", "Runs"], cwd=root, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--faces", type=int, default=1_000_000)
    parser.add_argument("--versions", type=int, default=20)
    options = parser.parse_args()
    if not options.folder.exists():
        generate(options.folder.resolve(), options.faces, options.versions)
    for query in (
        ["candidate"],
        ["--photo", "Person 000123/00006151.jpg"],
        ["--person", "Person 000123"],
    ):
        walls, cpus = [], []
        for _ in range(3):
            started, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
            command = [sys.executable, "-m", "facewright", "lineage", "--json", *query]
            answer = json.loads(subprocess.check_output(command, cwd=options.folder))
            walls.append(time.perf_counter() - started)
            cpus.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2]))
        found = {
            key: len(answer[key]) for key in ("stages", "versions", "reached") if key in answer
        }
        print(f"{query[0]:<10}{median(walls):5.2f} s, {median(cpus):5.2f} s of CPU  {found}")


if __name__ == "__main__":
    main()
