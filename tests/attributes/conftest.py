from pathlib import PurePosixPath

import numpy as np
import pytest

from facewright.attributes.config import AttributesConfig
from facewright.attributes.labels import read_labels

# Model-labelled, from a contact sheet: the shots in which each ORL person wears glasses.
GLASSES = dict.fromkeys([2, 6, 14, 27, 28, 31, 34, 37], "0123456789") | {
    4: "01278",
    7: "349",
    13: "01456789",
    17: "01456789",
    19: "01259",
    20: "0125789",
    36: "89",
}


@pytest.fixture(scope="session")
def orl_glasses(orl_faces):
    paths = map(PurePosixPath, orl_faces.column("path").to_pylist())
    return np.array([path.stem in GLASSES.get(int(path.parent.name[-2:]), "") for path in paths])


@pytest.fixture
def read(tmp_path):
    """Read a label sheet from its text, as columns."""

    def read(text, name="labels.csv", **settings):
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        labels = read_labels(tmp_path / name, AttributesConfig(**settings))
        return labels.table.drop_columns("line").to_pydict()

    return read
