"""The settings of a named test set."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from facewright.config import Config
from facewright.evaluation.config import Pooling

Kind = Literal["pairs", "ijb", "fruits"]
HELD_OUT = "held_out"
"""Stands for a workspace's own test people, among the named sets."""

_OPTIONS: dict[Kind, set[str]] = {
    "pairs": {"images", "aligned", "flip"},
    "ijb": {"flip", "norm", "detector_score"},
    "fruits": {"sheets", "aligned"},
}
_Place = Annotated[str, Field(min_length=1)]


def _usable(name: str) -> str:
    # Lower case, as a name is also a folder's, and some file systems ignore case.
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", name):
        raise ValueError("a name is a lower-case letter, and up to 39 more, digits, _ or -")
    if name == HELD_OUT:
        raise ValueError("that name stands for the workspace's own test people. Choose another")
    return name


SetName = Annotated[str, AfterValidator(_usable)]


class SetConfig(Config):
    """One of `pairs`, `ijb` and `fruits`, and its options. Paths start at the workspace."""

    pairs: _Place | None = None
    """A pair list, an InsightFace .bin, or the folder of CFP's or RFW's lists."""
    ijb: _Place | None = None
    """The folder of IJB-B or IJB-C."""
    fruits: _Place | None = None
    """Any source with labels, to be scored over all pairs."""
    images: _Place | None = None
    """The folder of a pair list's photos."""
    sheets: list[_Place] = Field(default_factory=list)
    """Tables of age, race, gender, scenario or mask, for the subsets of FRUITS."""
    aligned: bool | None = None
    """Whether the images are aligned crops. Unset, a .bin's are, and a source is sampled."""
    flip: bool | None = None
    """Add the mirror image's vector. Unset, IJB does and pair lists do not."""
    norm: bool | None = None
    """Weight an IJB face by its vector's length. Unset, it is."""
    detector_score: bool | None = None
    """Weight an IJB face by its detector score. Unset, it is."""

    @model_validator(mode="after")
    def _one_kind_with_its_options(self) -> Self:
        given = set(self.model_dump(exclude_defaults=True))
        if len(given & set(_OPTIONS)) != 1:
            raise ValueError("give exactly one of pairs, ijb and fruits")
        if stray := sorted(given - _OPTIONS[self.kind] - {self.kind}):
            raise ValueError(f"{stray[0]} has no effect with {self.kind}. Leave it out")
        if self.pairs and self.pairs.lower().endswith(".bin") == bool(self.images):
            raise ValueError("a list of pairs needs `images`, its photos' folder; a .bin has none")
        return self

    @property
    def kind(self) -> Kind:
        """The protocol."""
        return next(kind for kind in _OPTIONS if getattr(self, kind))

    @property
    def places(self) -> list[str]:
        """Every path: the set's own, and then those of its images or sheets."""
        return [getattr(self, self.kind), *filter(None, [self.images]), *self.sheets]

    @property
    def pooling(self) -> Pooling:
        """The options that bear on scores, and not on crops."""
        given = self.model_dump(include=set(Pooling.model_fields), exclude_none=True)
        return Pooling(**{"flip": self.kind == "ijb"} | given)
