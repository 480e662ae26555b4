"""A report in headless Chromium."""

import io

import pytest
from PIL import Image

webdriver = pytest.importorskip("selenium.webdriver")
ui = pytest.importorskip("selenium.webdriver.support.ui")
Keys = webdriver.Keys

MARKUP = "</script><img src=x onerror=alert(1)>'\"&amp;"
LENGTH = 40  # frames of the `report` fixture


class Page:
    def __init__(self, driver, downloads):
        self.driver, self.downloads = driver, downloads

    def open(self, where):
        """A report's folder, or an address."""
        self.driver.get(where if isinstance(where, str) else (where / "index.html").as_uri())
        self.wait("typeof overview?.sources === 'object' || views.frame !== null")
        return self

    def reload(self):
        return self.open(self.driver.current_url)

    def value(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def wait(self, condition):
        ui.WebDriverWait(self.driver, 60, 0.02).until(lambda _: self.value(condition))

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        return [one.text for one in self.driver.find_elements("css selector", selector)]

    def click(self, selector):
        self.find(selector).click()

    def choose(self, selector, value):
        ui.Select(self.find(selector)).select_by_value(str(value))

    def press(self, *keys):
        webdriver.ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def downloaded(self, name):
        ui.WebDriverWait(self.driver, 60, 0.02).until(
            lambda _: (self.downloads / name).exists() and not list(self.downloads.glob("*.crd*"))
        )
        return self.downloads / name

    def seek(self, frame):
        self.find("#frame").click()
        self.value("byId('frame').select()")
        self.find("#frame").send_keys(f"{frame}\n")
        self.wait(f"views.frame === {frame}")

    def click_at(self, selector, across, down):
        """At these shares of the element's width and height."""
        element = self.find(selector)
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        x, y = (across - 0.5) * element.size["width"], (down - 0.5) * element.size["height"]
        actions = webdriver.ActionChains(self.driver, duration=0)
        actions.move_to_element_with_offset(element, x, y).click().perform()

    def colour_at(self, selector, across, down):
        image = Image.open(io.BytesIO(self.find(selector).screenshot_as_png)).convert("RGB")
        return image.getpixel((int(across * image.width), int(down * image.height)))
