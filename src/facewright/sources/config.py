"""The settings of a source."""

import os
import re

from pydantic import Field

from facewright.config import Config
from facewright.errors import UserError

MAIN = "main"
"""The name of the setting `source`, among the further ones in `sources`."""


class SourceConfig(Config):
    path: str = Field(min_length=1)
    """A folder, archive, list, .rec or s3:// prefix; a relative path starts at the workspace."""
    licence: str = ""
    """The terms under which the photos are used, for the report and the datasheet."""
    consent: str = ""
    """The basis on which the people in them are processed."""


def declare_sources(
    locations: list[str], licences: list[str], consents: list[str]
) -> dict[str, SourceConfig]:
    """Name the sources of a command line: the first is the main one, others may be NAME=PATH."""
    for option, given in {"--licence": licences, "--consent": consents}.items():
        if given and len(given) != len(locations):
            raise UserError(
                f"command line: {len(given)} {option} for {len(locations)} --source. "
                'Give one for each, in the same order; "" declares nothing.'
            )
    sources = {}
    for at, path in enumerate(locations):
        name = f"source{at + 1}" if at else MAIN
        named = re.fullmatch(r"([A-Za-z][\w-]*)=(.+)", path)
        if at and named and not os.path.exists(path):
            name, path = named.groups()
        if name in sources:
            raise UserError(f"command line: two sources are called {name}. Rename one.")
        if not path:
            raise UserError("command line: --source is empty. Give the place of the photos.")
        licence, consent = (given[at] if given else "" for given in (licences, consents))
        sources[name] = SourceConfig(path=path, licence=licence, consent=consent)
    return sources
