"""Headless Chromium, and what the console's tests do with it."""

import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from harness import HOST, wait_until

FLAGS = ("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
         "--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1280,900").split()


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.add_argument(f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self.driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)

    def open(self, server, view=""):
        self.driver.get("about:blank")
        self.driver.get(f"http://{HOST}:{server.admin_port}/#{view}")

    def texts(self, selector):
        """What each visible element that matches reads, with blanks folded."""
        return self.driver.execute_script("""return [...document.querySelectorAll(arguments[0])]
            .filter(e => e.checkVisibility()).map(e => e.innerText.replace(/\\s+/g, " ").trim())""", selector)

    def wait(self, selector, holds):
        try:
            wait_until(lambda: holds(self.texts(selector)), timeout=30)
        except TimeoutError:
            raise AssertionError(f"{selector} shows {self.texts(selector)}; {self.faults()}") from None

    def sees(self, selector, text):
        self.wait(selector, lambda shown: any(text in one for one in shown))

    def click(self, selector, text=""):
        self.sees(selector, text)
        next(element for element in self.driver.find_elements(By.CSS_SELECTOR, selector)
             if element.is_displayed() and text in element.text).click()

    def fill(self, selector, text):
        field = self.driver.find_element(By.CSS_SELECTOR, selector)
        field.clear()
        field.send_keys(text)

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def faults(self):
        """Script errors and breaches of the content policy since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["level"] == "SEVERE"]
