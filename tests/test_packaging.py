import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """A wheel, made by way of an sdist from a checkout that is also a workspace, unpacked."""
    scratch = tmp_path_factory.mktemp("packaging")
    checkout = scratch / "checkout"
    for name in ("src", "flows", "tasks", "conf"):
        shutil.copytree(CHECKOUT / name, checkout / name, symlinks=True)
    for name in ("pyproject.toml", "README.md", "dvc.yaml"):
        shutil.copy(CHECKOUT / name, checkout)
    (checkout / "conf/config.yaml").write_text("rounds: 9\n")
    build = [sys.executable, "-m", "build", "--no-isolation", checkout]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(checkout.glob("dist/*.whl"))) as archive:
        archive.extractall(scratch / "site")
    return scratch / "site"


def test_the_wheel_has_one_name_with_all_the_linked_files_and_no_local_settings(wheel):
    assert [path.name for path in wheel.iterdir() if path.suffix != ".dist-info"] == ["facewright"]
    for folder, packaged in [("flows", "flows"), ("tasks", "tasks"), ("conf", "starter/conf")]:
        source, copy = (
            {file.relative_to(root) for file in root.rglob("*.*") if file.suffix != ".pyc"}
            for root in (CHECKOUT / folder, wheel / "facewright" / packaged)
        )
        assert copy == source - {Path("config.yaml")}


def test_the_wheel_runs_the_demo_from_an_empty_folder_without_git(wheel, tmp_path):
    demo = [sys.executable, "-m", "facewright", "demo", "profile=tiny", "rounds=1", "--json"]
    variables = os.environ | {"PYTHONPATH": str(wheel), "PATH": str(Path(sys.executable).parent)}
    done = subprocess.run(demo, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert set(result["stages"].values()) == {"ran"}
    assert result["summary"]["faces"] == result["summary"]["inputs"]
    assert result["planted_noise"]["purity"] >= 0.98
    assert result["planted_noise"]["retention"] >= 0.9
    assert [path.name for path in tmp_path.iterdir()] == ["facewright-demo"]
