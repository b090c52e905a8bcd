"""Rewrites the table of settings at the end of configuration.md from the Pydantic models."""

import json
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from facewright.workspace.auto import AUTOMATIC
from facewright.workspace.settings import Settings

PAGE = Path(__file__).with_name("configuration.md")
HEAD = "| Setting | Default | Meaning |\n|---|---|---|\n"
BRIEF = {
    "student": "CAST's students",
    "judge": "the audit's recogniser from scratch. Its `backbone` is `micro`",
    "attacker": "the recogniser that the audit fine-tunes on released faces",
}


def rows(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        key = prefix + name
        if key in BRIEF:
            yield f"| `{key}.*` | | The same as `train.*`, for {BRIEF[key]}. |\n"
        elif isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from rows(field.annotation, f"{key}.")
        else:
            value = None if field.is_required() else field.get_default(call_default_factory=True)
            default = "auto" if key in AUTOMATIC else json.dumps(value)
            default = "" if field.is_required() or value == {} else f"`{default}`"
            meaning = " ".join((field.description or "").split()).replace("|", "\\|")
            yield f"| `{key}` | {default} | {meaning} |\n"


def page() -> str:
    return PAGE.read_text(encoding="utf-8").partition(HEAD)[0] + HEAD + "".join(rows(Settings))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
