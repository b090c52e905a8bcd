import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest
from playwright.sync_api import sync_playwright

from facewright.workspace.layout import Workspace
from facewright.workspace.mlflow_store import open_store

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


def test_the_comparison_answers_on_one_page_that_fits_a_phone(project, page):
    address = Path(project.json("compare")["page"]).as_uri()
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 380, "height": 800})
    page.goto(address)
    assert requests == [address]
    assert page.inner_text("h1") == "v1 (candidate, champion) against pack"
    for words in ("For whom", "ms an image", "Promoted", "FNMR at FMR 1e-1", "points"):
        assert words in page.inner_text("body")
    drawn = page.eval_on_selector_all(
        "img", "all => all.filter(x => x.naturalWidth).map(x => x.alt)"
    )
    assert {"Gain by subset", "DET curve", "Accuracy against latency"} <= set(drawn)
    assert page.inner_text("body").count("ms an image") == 3  # both models, and the gate's rule
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def evaluate_once(project, tmp_path):
    """Log a one-shot evaluation beside the pipeline's run."""
    np.save(tmp_path / "E.npy", np.random.default_rng(0).normal(size=(30, 8)))
    (tmp_path / "L.txt").write_text("\n".join("abcdef" * 5))
    files = ["--embeddings", tmp_path / "E.npy", "--labels", tmp_path / "L.txt"]
    variables = os.environ | {"MLFLOW_TRACKING_URI": project.mlflow().tracking_uri}
    subprocess.run(project.command("evaluate", "fruits", *files)[:-2], check=True, env=variables)
    return project.runs("attributes.run_name = 'evaluate fruits'")[0]


def link_to_metric(page, name):
    """Scroll MLflow's table, which draws only the rows in view, to the link that plots a metric."""
    links, label = page.get_by_title("Plot chart"), page.get_by_text(name, exact=True)
    links.first.wait_for(state="attached", timeout=60_000)
    for _ in range(500):
        if label.count():
            break
        links.last.evaluate("link => link.scrollIntoView({block: 'start'})")
        page.wait_for_timeout(30)
    return label.get_attribute("href")


def test_ui_compares_two_runs_on_loopback_and_takes_its_servers_down(
    project, first_run, page, tmp_path
):
    open_store(Workspace(project.root))  # points the copy's store at its own artifacts
    runs = [
        project.mlflow().get_run(first_run.result["mlflow_run"]),
        evaluate_once(project, tmp_path),
    ]
    name, ids = runs[0].info.run_name, json.dumps([run.info.run_id for run in runs])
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
            origin, experiments = addresses["mlflow"].partition("#")[0], runs[0].info.experiment_id
            page.goto(f'{origin}#/compare-runs?runs={ids}&experiments=["{experiments}"]')
            page.get_by_text("Comparing 2 Runs").wait_for(timeout=60_000)
            # The link names only the runs that have the metric.
            link = link_to_metric(page, "fnmr_at_fmr/1e-1")
            assert all(run.info.run_id in link for run in runs)
        finally:
            ui.terminate()
    _, left = psutil.wait_procs(family, timeout=10)
    assert not [process for process in left if process.status() != psutil.STATUS_ZOMBIE]
