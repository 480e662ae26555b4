"""The player, the timeline and the lists."""

import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.cli.main import main
from tests.analysis.page.browser import LENGTH, MARKUP, Keys, ui
from tests.pipeline.media import serving, write_video


def test_seeking_and_stepping_show_that_very_frame_with_its_boxes(open_page, report):
    page = open_page(report)
    for frame in (32, 5, LENGTH, 1):
        page.seek(frame)
        assert page.colour_at("#views canvas", 0.95, 0.9)[1] == pytest.approx(6 * frame, abs=2)
    page.find("#ahead").click()
    page.wait("views.frame === 2")
    assert page.colour_at("#views canvas", 0.95, 0.9)[1] == pytest.approx(12, abs=2)
    assert page.value("views.boxes[0].tracks[0].box") == [48, 60, 78, 120]


def test_it_plays_to_the_end(open_page, report):
    page = open_page(report)
    page.seek(25)
    page.find("#play").click()
    page.wait(f"views.frame === {LENGTH} && !player.playing")
    assert page.find("#play").text == "Play"


def test_mistakes_are_listed_with_crops_and_lead_to_their_frame(open_page, report):
    page = open_page(report)
    assert page.texts("#list b") == ["ID switch", "Lost stretch"]
    assert page.find("#list-summary").text == "1 switch · 5 lost boxes · 0 false boxes"
    assert page.texts("#scores td")[3:] == ["1", "5", "0", *["100.0"] * 3, *"000"]
    page.wait("document.querySelectorAll('.crops canvas[data-frame]').length === 4")
    for place, frame in ((1, 20), (2, 21)):
        colour = page.colour_at(f".crops span:nth-child({place}) canvas", 0.1, 0.8)
        assert colour[1] == pytest.approx(6 * frame, abs=2)
    page.find("#list .go").click()
    page.wait("views.frame === 21")
    ui.Select(page.find("[name=order]")).select_by_visible_text("By time")
    assert page.texts("#list b") == ["Lost stretch", "ID switch"]
    ui.Select(page.find("[name=result]")).select_by_visible_text("truth.csv")
    assert page.texts("#list b") == []


def test_an_event_and_a_tracks_bar_lead_there(open_page, report):
    page = open_page(report)
    page.find("#tabs button:nth-child(2)").click()
    page.find("#list .go").click()
    page.wait("views.frame === 12")
    lane = page.value("timeline.strips.find((strip) => strip.tracks)")
    down = (lane["top"] + lane["height"] / 2) / page.find("#timeline canvas").size["height"]
    page.click_at("#timeline canvas", 30.5 / LENGTH, down)
    page.wait("views.frame === 31")
    assert page.value("player.selection.track") == 3


def test_names_stay_text(open_page, report):
    page = open_page(report)
    assert page.find("h1").text == "<b>&.csv and truth.csv"
    assert page.find("#charts h3").text == page.find("#totals h3").text == MARKUP
    for tab in (2, 3):
        page.find(f"#tabs button:nth-child({tab})").click()
        assert MARKUP in page.find("#list").text
    assert page.value("document.images.length") == 0


def test_a_narrow_window_needs_no_sideways_scrolling(open_page, driver, report):
    metrics = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    width = open_page(report).value("document.documentElement.scrollWidth")
    driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert width <= 360


def test_boxes_alone_are_loaded_in_pieces_and_play(open_page, tmp_path):
    frames, ids = np.divmod(np.arange(50_000), 10)
    boxes = np.add([0, 0, 20, 50], np.c_[30 * ids, frames / 10, 30 * ids, frames / 10])
    ct.write_table(tmp_path / "long.txt", ct.Table(boxes, frames=frames, ids=ids))
    main(["report", str(tmp_path / "long.txt"), "--fps", "30", "--out", str(tmp_path)])
    page = open_page(tmp_path)
    assert page.value("[report.pieces, pieces.size]") == [[0, 2000, 4000], 1]
    page.seek(4500)
    assert page.value("views.boxes[0].tracks.map(({box}) => box[1])") == [450] * 10
    page.seek(1995)
    page.find("#play").click()
    page.wait("views.frame > 2002 && views.boxes[0].tracks.length === 10")


def test_a_file_without_tracks_opens(open_page, tmp_path):
    (tmp_path / "none.txt").touch()
    main(
        ["report", str(tmp_path / "none.txt"), "--zone", "a=0,0,50,0,0,50", "--out", str(tmp_path)]
    )
    assert open_page(tmp_path).find("#facts").text.startswith("0 tracks")


def test_each_tick_leads_to_its_own_switch(open_page, tmp_path):
    """Three objects change IDs within three frames, twice, while a fourth is lost throughout."""
    frames, objects = np.divmod(np.arange(4 * 900), 4)
    truth = ct.Table(np.add([0, 0, 20, 50], np.outer(objects, [40, 0, 40, 0])), frames=frames + 1)
    ids = objects + 10 * (frames > 300 + objects) + 10 * (frames > 600)
    ct.write_table(tmp_path / "gt.txt", truth.replace(ids=objects + 1))
    ct.write_table(tmp_path / "own.txt", truth.replace(ids=ids + 1)[objects < 3])
    files = [str(tmp_path / "own.txt"), "--ground-truth", str(tmp_path / "gt.txt")]
    main(["report", *files, "--fps", "30", "--out", str(tmp_path)])
    page = open_page(tmp_path)
    marks = page.value("timeline.strips.find(({colour}) => colour === 'switch').marks")
    size = page.find("#timeline canvas").size
    assert len(marks) == 6
    for mark in marks:
        x, y = mark["left"] + mark["width"] / 2, mark["top"] + mark["height"] / 2
        page.click_at("#timeline canvas", x / size["width"], y / size["height"])
        assert page.value("[player.frame, player.selection.item]") == [
            mark["item"]["first"],
            mark["item"],
        ]
    assert "ID switch" in page.find("#timeline-caption").text


def test_a_server_without_ranges_shows_the_right_picture(open_page, report):
    with serving(report) as address:
        page = open_page(address)
        page.seek(32)
        assert page.colour_at("#views canvas", 0.95, 0.9)[1] == pytest.approx(192, abs=2)
        page.wait("document.querySelectorAll('.crops canvas[data-frame]').length === 4")
        assert page.colour_at(".crops canvas", 0.1, 0.8)[1] == pytest.approx(120, abs=2)


def test_space_and_the_arrows_work_after_any_control(open_page, report):
    page = open_page(report)
    page.value("(window.plays = 0), (player.play = () => plays++)")
    for plays, control in enumerate(["#ahead", "#show-paths", "#list .go", "#seek"], start=1):
        page.click(control)
        frame = page.value("player.frame")
        page.press(Keys.SPACE, Keys.RIGHT, Keys.RIGHT, Keys.LEFT)
        assert page.value("[player.frame, plays]") == [frame + 1, plays]
    assert page.find("#show-paths").is_selected()
    page.seek(7)
    page.press(Keys.RIGHT)
    page.wait("views.frame === 8")


def test_a_comparison_marks_what_is_better_and_what_only_one_has(open_page, report):
    page = open_page(report)
    assert page.texts("#scores tr:nth-child(2) .better") == []
    assert page.texts("#scores tr:nth-child(3) .better") == [*["100.0"] * 3, *"00"]
    assert page.texts("#list mark") == ["only here"] * 2
    assert page.texts("#tabs small") == ["2 / 0", "1", "3 / 2"]
    assert page.find("#about").text == "Footage: in · Ground truth: truth.csv"


def test_uneven_times_and_a_hidden_crossing_are_shown(open_page, tmp_path):
    """Ten frames take a second, and the next ten take ten. The line is crossed in a gap."""
    ticks, frames = [*range(10), *range(10, 110, 10)], np.r_[1:5, 8:21]
    video = write_video(
        tmp_path / "in.mp4", [np.zeros((90, 160, 3), np.uint8)] * 20, 10, ticks=ticks
    )
    boxes = np.add([0, 30, 10, 50], np.outer(frames, [6, 0, 6, 0]))
    times = np.take(ticks, frames - 1) / 10
    ct.write_table(tmp_path / "own.csv", ct.Table(boxes, frames=frames, times=times, ids=1))
    options = ["--video", str(video), "--line", "a=38,5,38,85", "--out", str(tmp_path)]
    main(["report", str(tmp_path / "own.csv"), *options])
    page = open_page(tmp_path)
    assert page.value("[4, 6, 11, 15].map((n) => clockOf(n))") == [
        "0:00.3",
        "0:00.5",
        "0:01.0",
        "0:05.0",
    ]
    assert "--fps" not in page.find("#options").get_property("value")
    page.click("#tabs button:nth-child(2)")
    page.click("#list .go")
    page.wait("views.frame === 6 && views.boxes[0].tracks.length === 0")
    beside = 41 / 160, 50 / 90 - 9 / page.find("#views canvas").size["height"]
    assert max(page.colour_at("#views canvas", *beside)) > 150  # the top of the ring


def test_print_has_the_maps_and_no_card_clips_its_text(open_page, driver, report):
    with serving(report) as address:  # since a page on disk may not read its own canvases
        page = open_page(address)
        page.wait("byId('path-map').width !== 300")
        # As the maps of many tracks are until they come into view.
        page.value("['heat-map', 'path-map'].forEach((name) => sharpContext(byId(name)))")
        driver.execute_cdp_cmd("Page.printToPDF", {})
    for name in ("heat-map", "path-map"):
        assert page.value(f"byId('{name}').getContext('2d').getImageData(9, 9, 1, 1).data[3]") > 0
    cards = "[...document.querySelectorAll('.cards .card, .cards .scrolling')]"
    assert page.value(f"{cards}.every((one) => one.scrollWidth <= one.clientWidth)")
