"""The web page in Chromium, which can reach nothing but loopback."""

import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

_FLAGS = [
    "--headless",
    "--no-sandbox",  # which cannot start as root, as in a container
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Page:
    def __init__(self, driver):
        self.driver = driver

    def resize(self, width, height):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)

    def open(self, address, width=1000, height=700):
        self.resize(width, height)
        self.driver.execute_cdp_cmd("Emulation.setFocusEmulationEnabled", {"enabled": True})
        self.driver.get(address)

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def wait_for(self, selector, count=1):
        WebDriverWait(self.driver, 60, 0.05).until(lambda _: len(self.all(selector)) >= count)
        return self.all(selector)

    def texts(self, selector):
        return [found.text for found in self.all(selector)]

    def press(self, *keys):
        """On whatever has the focus."""
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def tab_to(self, selector):
        target = self.all(selector)[0]
        for _ in range(30):
            if self.driver.switch_to.active_element == target:
                return
            self.press(Keys.TAB)
        raise AssertionError(f"The keyboard does not reach {selector}")

    def say(self, text, replies=1):
        before = len(self.all("article"))
        self.tab_to("#message")
        self.press(text, Keys.ENTER)
        self.wait_for("article", before + replies)


@contextmanager
def chromium():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs Chromium: apt install chromium chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in _FLAGS:
        options.add_argument(flag)
    # Given both programs, Selenium downloads and reports nothing.
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield Page(opened)
