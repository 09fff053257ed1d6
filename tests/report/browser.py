"""Opening a report in headless Chromium."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests import needs


@contextmanager
def opened(path):
    """The page, offline. On leaving, it must have had no error, dialog or other request."""
    program, trouble = needs.program("chromium"), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page(offline=True)
        page.on("pageerror", trouble.append)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on(
            "request", lambda request: request.url == path.as_uri() or trouble.append(request.url)
        )
        page.goto(path.as_uri())
        yield page
    assert not trouble
