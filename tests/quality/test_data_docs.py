import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from facewright.quality.data_docs import artifacts

QUIET = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]


@pytest.fixture
def files(data, caplog):
    data.change([50], gender="Secret", camera="Secret")
    data.change(range(1, 40), age=None)
    data.unmatched.append(4)
    files = artifacts(data.judge("raw"))
    assert "ERROR" not in caplog.text  # the renderer logs its own failures, and goes on
    return files


def test_artifacts_are_small_and_hold_no_name_value_or_path(files, data):
    for content in files.values():
        assert len(content) < 60_000
        assert not re.search(
            rf"(?i)secret|{re.escape(str(data.folder.parent))}|site-p", content.decode()
        )
    assert b"expect_column_mean_to_be_between" in files["data_docs/validation.json"]


def test_the_docs_load_nothing_and_show_each_result(files, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    file, requests = tmp_path / "index.html", []
    file.write_bytes(files["data_docs/index.html"])
    assert not re.search(r"https?://|<script|<link|<img", file.read_text())
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.set_viewport_size({"width": 380, "height": 800})
        page.goto(file.as_uri())
        failed = " ".join(page.locator("tr:has(.fa-times)").all_inner_texts())
        assert requests == [file.as_uri()]
        assert "outside_vocabulary must be at most 0. Blocking. 1 row: manifest row 50" in failed
        assert "Warning. 1 row: labels.csv, line 4" in failed
        assert "no baseline has been accepted" in page.inner_text("body")
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
