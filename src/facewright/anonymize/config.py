"""The choices that the command line needs before anything heavy is imported."""

from typing import Literal

Method = Literal["fill", "blur", "pixelate"]
