"""The choices that an export offers."""

from typing import Literal

Format = Literal["folder", "webdataset", "recordio"]
Part = Literal["train", "validation", "test", "all"]
"""The verified faces of one role, or every face that cleaning kept."""
