import os
import shutil

import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.cli.main import main
from tests.analysis.page.browser import LENGTH, MARKUP, Page, webdriver
from tests.pipeline.media import write_video

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --window-size=1300,1200"""


@pytest.fixture(scope="session")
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
def open_page(driver, tmp_path_factory):
    page = Page(driver, tmp_path_factory.mktemp("downloads"))
    behaviour = {"behavior": "allow", "downloadPath": str(page.downloads)}
    driver.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
    yield page.open
    page.value("location.protocol === 'data:' || localStorage.clear()")
    assert driver.get_log("browser") == []  # such as an exception, or a request that was refused


@pytest.fixture(scope="session")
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
