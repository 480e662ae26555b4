"""Drawing places, and what the page gives for counting them."""

import csv
import shlex
from datetime import datetime

import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.analysis.places import parse_places
from cuetrack_jax.cli.main import main
from cuetrack_jax.io.observed import Observed, Span, write_observed
from cuetrack_jax.io.site import read_site
from tests.analysis.page.browser import MARKUP, Keys
from tests.pipeline.media import write_video


def draw(page, kind, *clicks):
    page.click(f"#draw-{kind}")
    for click in clicks:
        page.click_at("#views canvas", *click)


def test_drawn_places_are_checked_kept_and_become_options(open_page, report):
    page = open_page(report)
    corners = [(0.1, 0.5), (0.5, 0.1), (0.9, 0.9)]
    draw(page, "line", *corners[:2])
    draw(page, "zone", *corners, (0.2, 0.1))
    assert page.find("#sketch-fault").text == "Edges must not cross."
    page.click_at("#views canvas", 0.9, 0.1)
    page.click("#sketch-finish")
    assert "closing edge" in page.find("#sketch-fault").text
    page.click("#sketch-undo")
    page.click("#sketch-finish")
    name = page.find("#sketch-places > :last-child input")
    name.send_keys(Keys.BACKSPACE * 5, "line1\n")
    assert "Another line or zone" in page.find("#sketch-fault").text
    name.send_keys(" $HOME's\n")
    words = shlex.split(page.reload().find("#options").get_property("value"))
    assert words[:6:2] == ["--line", "--line", "--zone"]
    given, line, zone = parse_places(words[1:4:2], words[5:6])
    assert (given.name, line.name, zone.name) == (MARKUP, "line1", "zone1 $HOME's")
    assert zone.points == pytest.approx(np.multiply(corners, [320, 180]), abs=2)
    assert line.points.tolist() == zone.points[:2].tolist()


def test_the_keyboard_alone_draws_a_zone(open_page, report):
    page = open_page(report)
    page.press(Keys.TAB)
    page.value("byId('draw-zone').focus()")
    page.press(Keys.SPACE, Keys.ENTER, Keys.RIGHT * 2, Keys.ENTER, Keys.UP, Keys.ENTER)
    page.press(Keys.BACKSPACE, Keys.DOWN * 2, Keys.ENTER * 2)
    assert page.value("sketch.places.at(-1).points") == [[160, 90], [174, 90], [174, 97]]


def test_the_pages_options_count_as_the_page_did(open_page, tmp_path, capsys):
    frames = np.arange(1, 21)
    boxes = np.add([0, 10, 10, 70], np.outer(frames, [6, 0, 6, 0]))
    ct.write_table(tracks := tmp_path / "own.txt", ct.Table(boxes, frames=frames, ids=1))
    video = write_video(tmp_path / "in.mp4", [np.zeros((90, 160, 3), np.uint8)] * 20, 7)
    options = "--zone z=30,30,90,30,90,50,30,50 --point centre --margin 0.1"
    options += " --ground 0,0=0,0 160,0=-16,0 160,90=-16,9 0,90=0,9"
    main(["report", str(tracks), "--video", str(video), *options.split(), "--out", str(tmp_path)])
    page, _ = open_page(tmp_path), capsys.readouterr()
    main(["count", str(tracks), *shlex.split(page.find("#options").get_property("value"))])
    figures = zip(
        *(page.texts(f"#charts figure:first-child {tag}") for tag in ("dt", "dd")), strict=True
    )
    shown = f"z: {', '.join(map(' '.join, figures))}\n"
    assert capsys.readouterr().out == shown and "mean stay 1.4 s" in shown and "m/s" in shown


def write_hour(path, hour, walkers):
    """At one frame a second, each walker crosses x = 50 and, ten seconds later, x = 150."""
    ids, steps = np.divmod(np.arange(20 * walkers), 20)
    boxes = np.add([-2, 40, 8, 60], np.outer(steps, [10, 0, 10, 0]))
    path.parent.mkdir(parents=True, exist_ok=True)
    ct.write_table(path, ct.Table(boxes, frames=1 + steps + 100 * ids, ids=ids + 1))
    span = Span(datetime.fromisoformat(f"2026-06-01T{hour:02}:00+02:00"), 0, 3600, 1, 3600)
    write_observed(path, Observed(path.parent.name, "Europe/Berlin", (200, 100), (span,)))


def test_a_folder_gets_totals_and_its_pages_write_one_site_file(open_page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, hour, walkers in (("a/8", 8, 3), ("a/10", 10, 5), ("b/8", 8, 2)):
        write_hour(tmp_path / f"tracks/{name}.txt", hour, walkers)
    lines = "lines = { in = [[50, 5], [50, 95]], out = [[150, 5], [150, 95]] }"
    (tmp_path / "site.toml").write_text(f"[cameras.a]\nmargin = 0.1\n{lines}")
    main(["report", "tracks", "--site", "site.toml", "--every", "1h", "--out", "out"])
    page = open_page(tmp_path / "out")
    assert page.texts(".source h2") == ["a", "b"]
    assert page.texts(".movements td") == ["8 (10.0 s)"]
    assert "Time of day" in page.texts(".heading h3")
    page.click(".intervals summary")
    page.wait("document.querySelector('.intervals table')")
    rows = ["08:00 100% 0 3 0 3 3", "09:00 0%", "10:00 100% 0 5 0 5 5"]
    assert page.texts(".intervals tr")[1:] == rows

    page.open(page.find(".source:last-child a").get_property("href"))
    draw(page, "line", (0.5, 0.05), (0.5, 0.95))
    page.find("#sketch-places input").send_keys(' "ß\\\n')
    page.click("#overview")
    page.open(page.find(".source a").get_property("href"))
    assert page.find("#time-of-day").text == "2026-06-01 08:00:00"
    draw(page, "ignore", (0.005, 0.1), (0.4, 0.1), (0.4, 0.9), *[(0.005, 0.9)] * 2)
    page.click("#save-site")
    site = read_site(saved := page.downloaded("site.toml"))
    assert site.cameras["a"].margin == 0.1 and list(site.cameras["b"].lines) == ['line1 "ß\\']
    main(["count", "tracks", "--site", str(saved), "--totals", "totals.csv"])
    with (tmp_path / "totals.csv").open(encoding="utf-8-sig") as file:
        counts = [row["count"] for row in csv.DictReader(file) if row["event"] == "backward"]
    assert counts == ["0", "8", "2"]
