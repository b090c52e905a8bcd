"""The gallery in a real browser: click, save, and clean again with the saved file."""

import csv
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from facewright.cleaning.choices import read_choices
from facewright.jobs.clean import clean_vectors
from facewright.reports import gallery

SCRIPT, FORMULA = "<script>alert(1)</script>", '=1+1,"é"'
QUIET = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 360, "height": 700}) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda x: x.url.startswith("file:") or faults.append(x.url))
        yield page
    assert not faults


@pytest.fixture
def clean(planted, tmp_path):
    """Row 0 is a stranger, row 10 is misfiled, row 21 is a copy, and the last label is split."""
    np.save(tmp_path / "E.npy", planted[0])
    np.save(tmp_path / "L.npy", [SCRIPT] * 10 + planted[1][10:196] + [FORMULA] * 4)
    return lambda out, overrides=None: clean_vectors(
        tmp_path / "E.npy", tmp_path / "L.npy", tmp_path / out, overrides=overrides
    )


def visit(page, result, section):
    page.goto(f"{result.outputs['review'].as_uri()}#{section}")
    expect(page.locator("h2")).to_contain_text(f"{section.replace('_', ' ')}:")


def save(page, file):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save").click()
    download.value.save_as(file)
    return file


def test_choices_made_by_mouse_and_keyboard_outlast_a_reload_and_are_honoured(
    page, clean, tmp_path
):
    first = clean("first")
    visit(page, first, "outlier")
    outlier = first.decisions().to_pylist()[0]
    for fact in (SCRIPT, f"{outlier['score']:.4f}", f"{outlier['threshold']:.4f}", "round 1"):
        expect(page.locator("article")).to_contain_text(fact)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_label("Your name").fill("@Sam")
    page.get_by_role("button", name="Drop").click()
    page.get_by_role("button", name="Keep").click()
    visit(page, first, "merged")
    page.get_by_role("button", name="Same person").click()
    page.get_by_role("button", name="Different people").click()
    page.reload()
    expect(page.get_by_role("button", pressed=True)).to_have_text("Different people")

    visit(page, first, "moved")
    for key in ("ArrowRight", "r"):
        page.keyboard.press(key)
    expect(page.get_by_label("New label")).to_be_focused()
    page.keyboard.type("Nobody\n")
    expect(page.get_by_label("New label")).to_have_value("Nobody")
    expect(page.get_by_role("button", pressed=True)).to_have_count(0)
    page.get_by_label("New label").fill("Person no 3")
    page.keyboard.press("Enter")

    saved = save(page, tmp_path / "choices.csv")
    with saved.open(encoding="utf-8-sig") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell[:1] in ("=", "@")]
    rows = clean("second", saved).decisions().to_pylist()
    assert [(rows[at]["reason"], rows[at]["identity"]) for at in (0, 10, 199)] == [
        ("kept_by_person", SCRIPT),
        ("relabelled_by_person", "Person no 3"),
        ("kept", FORMULA),
    ]
    assert rows[0]["chosen_by"] == "@Sam"


def test_a_second_sitting_starts_from_the_file_and_loses_nothing_of_it(page, clean, tmp_path):
    file = tmp_path / "choices.csv"
    file.write_text("Choice;Row;Note\nKeep;0.0;a twin\ndrop;30;\ndrop;777;gone\n")
    result = clean("out", file)
    visit(page, result, "kept_by_person")
    expect(page.get_by_role("button", pressed=True)).to_have_text("Keep")
    visit(page, result, "dropped_by_person")
    page.get_by_role("button", name="Drop").click()
    visit(page, result, "duplicate")
    page.get_by_role("button", name="Keep").click()
    table = read_choices(save(page, file)).table.select(["choice", "path", "Note"])
    assert {tuple(row.values()) for row in table.to_pylist()} == {
        ("keep", "0", "a twin"),
        ("drop", "777", "gone"),
        ("keep", "21", None),
    }

    # Once the file has taken an edit in, a later change to the file is not undone by it.
    for text in (file.read_text(), "choice,path\nkeep,0\n"):
        shutil.rmtree(result.out)
        file.write_text(text)
        visit(page, clean("out", file), "choices")
        page.reload()
        expect(page.locator("article")).to_have_count(len(read_choices(file).table))


def test_pages_run_from_the_closest_call_to_the_limit(page, clean, monkeypatch):
    monkeypatch.setattr(gallery, "_MOST_KEPT", 50)
    result = clean("out")
    kept = [row for row in result.decisions().to_pylist() if row["reason"] == "kept"]
    kept.sort(key=lambda row: row["score"] - row["threshold"])
    titles = [f"row {row['path']}" for row in kept]
    visit(page, result, "kept")
    expect(page.locator("h3")).to_have_text(titles[:40])
    expect(page.locator("main")).to_contain_text("closest 50; decisions.csv has the rest")
    for key in ("ArrowRight", "ArrowRight", "d", "n"):
        page.keyboard.press(key)
    expect(page.locator("h3")).to_have_text(titles[40:50])
    page.keyboard.press("p")
    expect(page.locator(".chosen h3")).to_have_text(titles[1])
