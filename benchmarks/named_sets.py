"""What removing a named test set's people finds and costs, and the time to pin an unchanged IJB-C.

python benchmarks/named_sets.py overlap WORKSPACE    (a workspace of LFW, run up to `teacher@1`)
python benchmarks/named_sets.py pin
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from facewright.attributes.config import AttributesConfig
from facewright.cleaning.cast import clean_embeddings
from facewright.cleaning.config import CleanConfig
from facewright.cleaning.decisions import Reason
from facewright.cleaning.named_overlap import Protected, remove_tested
from facewright.data.faceset import FaceSet
from facewright.ingest.embeddings import load_embeddings
from facewright.testsets.config import SetConfig
from facewright.testsets.pins import SetPlace

IJB_FACES = 469_375


def overlap(workspace: Path) -> None:
    """Train on the people with 7 or more photos. Half of them join the rest in the test set."""
    identities = FaceSet.open(workspace / "out/faces").identities
    embeddings = np.array(load_embeddings(workspace / "out/rounds/1/teacher")[0])
    _, person, sizes = np.unique(identities, return_inverse=True, return_counts=True)
    print("seed  strangers  found by 1 photo  by 3 photos  others removed  their other faces")
    for seed in (1, 2, 3):
        random = np.random.default_rng(seed)
        trained = random.permutation(np.flatnonzero(sizes >= 7))
        photos = [random.permutation(np.flatnonzero(person == one)) for one in trained]
        shown = np.resize([0, 1, 0, 3], len(trained))
        rows = np.concatenate([of[3:] for of in photos])
        cast = clean_embeddings(embeddings[rows], person[rows], CleanConfig())
        labels, verified = person[rows], cast.decisions.verified
        rest = random.permutation(np.flatnonzero(sizes < 7))
        for strangers in (rest[:500], rest):
            planted = (of[:count] for of, count in zip(photos, shown, strict=True))
            test = np.concatenate([*planted, np.flatnonzero(np.isin(person, strangers))])
            tested = Protected(embeddings[test], person[test])
            metrics = cast.calibration.metrics()
            after = remove_tested(embeddings[rows], cast.decisions, tested, metrics)
            before, left = (np.isin(trained, labels[x]) for x in (verified, after.verified))
            gone = [
                f"{np.sum(before & ~left & (shown == n))} of {np.sum(before & (shown == n))}"
                for n in (1, 3, 0)
            ]
            others = np.isin(labels, trained[left & (shown == 0)])
            lost = np.mean(after.reasons[others] == Reason.OVERLAP)
            print(f"{seed:4}{len(strangers):11}{gone[0]:>18}{gone[1]:>13}{gone[2]:>16}{lost:19.2%}")


def pin() -> None:
    """The photos are empty files: their size bears only on the first pin."""
    with tempfile.TemporaryDirectory() as scratch:
        root, names = Path(scratch, "ijb"), [f"{n}.jpg" for n in range(IJB_FACES)]
        lists = {
            "name_5pts_score": "".join(f"{name}{' 1' * 11}\n" for name in names),
            "face_tid_mid": "".join(f"{name} {n // 20} {n}\n" for n, name in enumerate(names)),
            "template_pair_label": "0 1 1\n0 2 0\n",
        }
        for folder in ("meta", "loose_crop"):
            (root / folder).mkdir(parents=True)
        for name, text in lists.items():
            (root / f"meta/ijbc_{name}.txt").write_text(text)
        for name in names:
            (root / "loose_crop" / name).touch()
        place = SetPlace(SetConfig(ijb="ijb"), root.parent, AttributesConfig(), root.parent / "c")
        for which in ("first", "unchanged"):
            started = time.process_time()
            place.content()
            print(f"{which}: {time.process_time() - started:.1f} s of CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("overlap").add_argument("workspace", type=Path)
    commands.add_parser("pin")
    arguments = parser.parse_args()
    if arguments.command == "overlap":
        overlap(arguments.workspace)
    else:
        pin()
