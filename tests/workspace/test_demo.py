import numpy as np
import pyarrow as pa

from facewright.cleaning.ledger import write_ledger
from facewright.demo.noise import PlantedTruth
from facewright.demo.planting import Kind, Planting
from facewright.demo.workspace import score_cleaning
from facewright.workspace.layout import Workspace


def test_noise_that_ingest_dropped_is_no_credit_to_cleaning(tmp_path):
    kinds = [Kind.GOOD, Kind.REENCODED_COPY, Kind.OUTSIDER, Kind.OUTSIDER]
    columns = [0, 0, 1, 2], [0, 0, 1, 1], [0, 0, 0, 0], kinds, [0]
    truth = PlantedTruth(list("abcd"), Planting(*map(np.array, columns)))
    ledger = {
        "path": truth.paths,
        "role": ["train", None, None, "train"],
        "identity": ["person_01", None, None, None],
        "kept": [True, False, False, False],
    }
    workspace = Workspace(tmp_path)
    write_ledger(workspace.out / "dataset", pa.table(ledger))
    score = score_cleaning(workspace, truth)
    assert (score.outsiders, score.copies) == ((1, 1), (0, 0))
