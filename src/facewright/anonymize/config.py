"""The choices that the command line needs before anything heavy is imported."""

from typing import Literal

Method = Literal["fill", "blur", "pixelate", "iirc", "ciagan"]
Identity = Literal["unlinkable", "rotation"]
"""An identity for each person takes labels, which only a workspace has."""

HOW_TO_TRAIN = "train one with `facewright train-deid PHOTOS --out G`, and pass --generator G"
