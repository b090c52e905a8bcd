import json
import shutil
import subprocess

import psutil
import pytest
from playwright.sync_api import sync_playwright

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser.new_page()
        browser.close()


def test_the_report_is_one_file_that_keeps_labels_as_text_and_fits_a_phone(first_run, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 380, "height": 800})
    address = (first_run.project.root / "out/report/report.html").as_uri()
    page.goto(address)
    assert requests == [address]
    assert page.locator("script").count() == 0
    assert "<script>alert(1)<script>/" in page.inner_text("body")
    widths = page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth)")
    assert len(widths) > 10
    assert min(widths) > 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_ui_serves_both_tools_on_loopback_and_takes_them_down(project, first_run, page):
    name = project.mlflow().get_run(first_run.result["mlflow_run"]).info.run_name
    command = project.command("ui", "--json", "--mlflow-port=0", "--prefect-port=0")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as ui:
        try:
            addresses = json.loads(ui.stdout.readline())
            family = psutil.Process(ui.pid).children(recursive=True)
            sockets = [socket for process in family for socket in process.net_connections()]
            assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
            for tool in ("mlflow", "prefect"):
                page.goto(addresses[tool])
                page.get_by_text(name).first.wait_for(state="attached", timeout=60_000)
        finally:
            ui.terminate()
    _, left = psutil.wait_procs(family, timeout=10)
    assert not [process for process in left if process.status() != psutil.STATUS_ZOMBIE]
