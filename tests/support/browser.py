"""Opens pages in headless Chromium, and fails a test on any request or console message."""

from contextlib import contextmanager

from tests.support import need, tool


@contextmanager
def chromium():
    need("playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"))


class Viewer:
    """One tab. `complaints` gathers console messages, errors and requests for anything else."""

    def __init__(self, browser):
        self.tab = browser.new_page(offline=True)
        self.url, self.complaints = "", []
        self.tab.on("console", lambda message: self.complaints.append(message.text))
        self.tab.on("pageerror", lambda error: self.complaints.append(error.stack))
        self.tab.on("request", self._request)

    def _request(self, request):
        if request.url != self.url:
            self.complaints.append(f"requested {request.url}")

    def reset(self):
        self.complaints.clear()
        self.resize(1280, 800)
        self.tab.emulate_media(color_scheme="light")

    def resize(self, width, height):
        self.tab.set_viewport_size({"width": width, "height": height})
        self.settle()

    def settle(self):
        """Waits until the page has handled what happened, and drawn it."""
        self.tab.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    def open(self, path):
        self.url = path.as_uri()
        self.tab.goto(self.url)
        self.tab.wait_for_selector("body[data-ready]", state="attached")

    def text(self, selector):
        return self.tab.inner_text(selector)

    def box(self, words):
        return self.tab.locator(f'#graph .box[aria-label*="{words}"]')

    def boxes(self, kind=""):
        """The words of each box of a class, with its badges."""
        script = "all => all.map(box => `${box.ariaLabel} ${box.lastChild.textContent}`.trim())"
        return self.tab.eval_on_selector_all(f"#graph .box{kind}", script)

    def count(self, selector):
        return self.tab.locator(selector).count()

    def press(self, *keys):
        for key in keys:
            self.tab.keyboard.press(key)

    def find(self, query):
        self.tab.fill("#search", query)
        self.press("Enter")
        self.tab.locator("#search").blur()
