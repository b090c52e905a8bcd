"""What the HTML pages share: escaping, filters, styles and parts."""

import base64
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined


def _data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def page_environment(*folders: Path) -> Environment:
    """Find templates in these folders, and then among the report's."""
    environment = Environment(
        loader=FileSystemLoader([*folders, Path(__file__).with_name("page_templates")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"data_uri": _data_uri, "number": "{:,.0f}".format}
    return environment
