"""What a person takes away from a run, by the stage that makes it."""

from typing import NamedTuple

from facewright.reports.summary import PRIVATE_REPORT


class Product(NamedTuple):
    folder: str
    """Under `out/`."""
    title: str
    file: str
    """The one to open first, or nothing for the folder itself."""


PRODUCTS = {
    "deduplicate": Product("dataset", "Decisions", "decisions.csv"),
    "train": Product("model", "Model", "model.onnx"),
    "release": Product("release", "Released to", ""),
    "report": Product("report", "Report", PRIVATE_REPORT),
}
