"""The report in headless Chromium, opened from disk."""

import io
import os
import shlex
import shutil

import numpy as np
import pytest
from PIL import Image

import cuetrack_jax as ct
from cuetrack_jax.analysis.places import parse_places
from cuetrack_jax.cli.main import main
from tests.pipeline.media import write_video

webdriver = pytest.importorskip("selenium.webdriver")
ui = pytest.importorskip("selenium.webdriver.support.ui")

MARKUP = "</script><img src=x onerror=alert(1)>'\"&amp;"
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --window-size=1300,1200"""
LENGTH = 40


class Page:
    def __init__(self, driver, folder):
        self.driver = driver
        driver.get((folder / "index.html").as_uri())
        self.wait("views.frame !== null")

    def value(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def wait(self, condition):
        ui.WebDriverWait(self.driver, 60, 0.02).until(lambda _: self.value(condition))

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        return [one.text for one in self.driver.find_elements("css selector", selector)]

    def seek(self, frame):
        self.find("#frame").click()
        self.value("byId('frame').select()")
        self.find("#frame").send_keys(f"{frame}\n")
        self.wait(f"views.frame === {frame}")

    def click_at(self, selector, across, down):
        """At these shares of the element's width and height."""
        element = self.find(selector)
        x, y = (across - 0.5) * element.size["width"], (down - 0.5) * element.size["height"]
        actions = webdriver.ActionChains(self.driver, duration=0)
        actions.move_to_element_with_offset(element, x, y).click().perform()

    def colour_at(self, selector, across, down):
        image = Image.open(io.BytesIO(self.find(selector).screenshot_as_png)).convert("RGB")
        return image.getpixel((int(across * image.width), int(down * image.height)))


@pytest.fixture(scope="module")
def driver():
    browser, controller = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser and controller):
        pytest.skip("chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in FLAGS.split() + ["--no-sandbox"] * as_root:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(controller)) as driver:
        yield driver


@pytest.fixture
def open_page(driver):
    yield lambda folder: Page(driver, folder)
    assert driver.get_log("browser") == []  # such as an exception, or a request that was refused


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Frame N is grey 6 N. Object 1 changes its ID in frame 21, and 2 is lost in frames 11-15."""
    folder, frames = tmp_path_factory.mktemp("page"), np.arange(1, LENGTH + 1)
    write_video(folder / "in.mp4", [np.full((180, 320, 3), 6 * n, np.uint8) for n in frames], 30)
    one = ct.Table(np.add([40, 60, 70, 120], np.outer(frames, [4, 0, 4, 0])), frames=frames, ids=1)
    two = ct.Table([[270, 20, 300, 80]] * LENGTH, frames=frames, ids=2, classes=1)
    tables = {
        "truth.csv": [one.replace(classes=0), two],
        "<b>&.csv": [
            one.replace(classes=0, ids=np.where(frames > 20, 3, 1)),
            two[(frames < 11) | (frames > 15)],
        ],
    }
    for name, parts in tables.items():
        table = ct.Table.concatenate(parts).replace(class_names=[MARKUP, "dog"])
        ct.write_table(folder / name, table)
    files = {"--video": "in.mp4", "--ground-truth": "truth.csv", "--compare": "truth.csv"}
    options = [part for flag, name in files.items() for part in (flag, str(folder / name))]
    options += ["--line", f"{MARKUP}=101,20,101,170", "--out", str(folder / "written")]
    main(["report", str(folder / "<b>&.csv"), *options])
    return (folder / "written").rename(folder / "sent on")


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
    page.find("#list button").click()
    page.wait("views.frame === 21")
    ui.Select(page.find("[name=order]")).select_by_visible_text("By time")
    assert page.texts("#list b") == ["Lost stretch", "ID switch"]
    ui.Select(page.find("[name=result]")).select_by_visible_text("truth.csv")
    assert page.texts("#list b") == []


def test_an_event_and_a_tracks_bar_lead_there(open_page, report):
    page = open_page(report)
    page.find("#tabs button:nth-child(2)").click()
    page.find("#list button").click()
    page.wait("views.frame === 12")
    lane = page.value("timeline.strips.find((strip) => strip.tracks)")
    down = (lane["top"] + lane["height"] / 2) / page.find("#timeline canvas").size["height"]
    page.click_at("#timeline canvas", 30.5 / LENGTH, down)
    page.wait("views.frame === 31")
    assert page.value("player.selection.track") == 3


def test_names_stay_text(open_page, report):
    page = open_page(report)
    assert page.find("h1").text == "<b>&.csv and truth.csv"
    assert page.find("#charts h3").text == MARKUP
    for tab in (2, 3):
        page.find(f"#tabs button:nth-child({tab})").click()
        assert MARKUP in page.find("#list").text
    assert page.value("document.images.length") == 0


def test_drawn_places_become_options_that_count_them(open_page, report):
    page = open_page(report)
    corners = [(0.1, 0.5), (0.5, 0.1), (0.9, 0.9)]
    for kind, clicks in (("line", corners[:2]), ("zone", [*corners, corners[0]])):
        page.find(f"#draw-{kind}").click()
        for click in clicks:
            page.click_at("#views canvas", *click)
    page.find("#sketch-places span:last-child input").send_keys(" $HOME's")
    words = shlex.split(page.find("#options").get_property("value"))
    assert words[::2] == ["--line", "--line", "--zone"]
    given, line, zone = parse_places(words[1:4:2], words[5:])
    assert (given.name, line.name, zone.name) == (MARKUP, "line1", "zone1 $HOME's")
    assert zone.points == pytest.approx(np.multiply(corners, [320, 180]), abs=2)
    assert line.points.tolist() == zone.points[:2].tolist()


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
