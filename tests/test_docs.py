import re
import runpy
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]


def test_the_table_of_settings_is_current():
    table = runpy.run_path(str(CHECKOUT / "docs/settings_table.py"))
    assert table["PAGE"].read_text() == table["page"](), "run: make format"


@pytest.mark.parametrize(
    "page", [CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
