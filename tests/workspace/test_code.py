import shutil

import pytest

from facewright.workspace.code import PACKAGE, code_hash
from facewright.workspace.layout import STARTER
from facewright.workspace.pinned import load_yaml

STAGES = [name for name in load_yaml(STARTER / "pipeline.yaml")["stages"] if name != "preflight"]


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("tasks/evaluate.py", {"evaluate"}),
        ("cleaning/cast.py", {"ingest", "teacher", "clean", "score"}),
        ("quality/gate.py", {"validate_raw", "validate_clean"}),
        ("reports/page_templates/style.css", {"report"}),
        ("data/tables.py", set(STAGES)),
        ("lineage/tracking.py", set()),
    ],
)
def test_an_edit_changes_the_hash_of_the_stages_that_use_the_file(tmp_path, file, expected):
    copy = shutil.copytree(PACKAGE, tmp_path / "elsewhere")
    with (copy / file).open("a") as edited:
        edited.write("\n")
    assert {name for name in STAGES if code_hash(name, copy) != code_hash(name)} == expected
