"""Headless Chromium, and what the console's tests do with it."""

import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from harness import HOST, wait_until

FLAGS = ("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
         "--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1280,900").split()
KEY_GAP_SECONDS, BUTTON_DOWN_SECONDS = 0.06, 0.07
DESKTOP, PHONE = (1280, 800), (375, 667)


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
        self.leave()
        self.driver.get(f"http://{HOST}:{server.admin_port}/#{view}")

    def leave(self):
        """Also forgets the page's drafts."""
        self.driver.execute_script("location.protocol === 'http:' && sessionStorage.clear()")
        self.driver.get("about:blank")

    def resize(self, size):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                                    {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False})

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
        target = next(element for element in self.driver.find_elements(By.CSS_SELECTOR, selector)
                      if element.is_displayed() and text in element.text)
        wait_until(target.is_enabled)
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'nearest'})", target)
        webdriver.ActionChains(self.driver, 30).click_and_hold(target).pause(BUTTON_DOWN_SECONDS).release().perform()

    def fill(self, selector, text):
        self.click(selector)
        self.control("a")
        self.press(text or Keys.BACKSPACE)

    def press(self, *keys):
        """One key after another, as a quick typist does."""
        chain = webdriver.ActionChains(self.driver)
        for key in "".join(keys):
            chain.send_keys(key).pause(KEY_GAP_SECONDS)
        chain.perform()

    def control(self, key):
        webdriver.ActionChains(self.driver).key_down(Keys.CONTROL).send_keys(key).key_up(Keys.CONTROL).perform()

    def value(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector).get_property("value")

    def faults(self):
        """Script errors and breaches of the content policy since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["level"] == "SEVERE"]
