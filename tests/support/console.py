"""Pages and locators for the browser tests of the console."""

import re
from contextlib import contextmanager
from functools import cache

from playwright.sync_api import expect
from whyldr.api import signin

from support.processes import ADMIN_KEY

JOB_TIMEOUT_MS = 180_000

expect.set_options(timeout=60_000)


@cache
def get_shared_page(chromium, url):
    """Opening a window takes longer than most tests, so those on one server share it."""
    return chromium.new_page(base_url=url)


@contextmanager
def open_checked_page(chromium, served):
    """A page that may log no error, nor ask another host. `expected_statuses` lists the statuses that it should get.

    It accepts each confirmation, and adds its text to `questions`.
    """
    page, errors, urls = get_shared_page(chromium, served.url), [], []
    page.expected_statuses, page.questions = [], []
    page.set_viewport_size({"width": 1360, "height": 900})
    page.emulate_media(color_scheme="light")
    listeners = {
        "console": lambda log: log.type == "error" and errors.append(f"{log.text} {log.location['url']}"),
        "pageerror": lambda error: errors.append(str(error)),
        "request": lambda request: urls.append(request.url),
        "dialog": lambda dialog: page.questions.append(dialog.message) or dialog.accept(),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    try:
        yield page
    finally:
        for event, listener in listeners.items():
            page.remove_listener(event, listener)
        if page.url.startswith(served.url):
            page.evaluate("localStorage.clear(), sessionStorage.clear()")
        page.goto("about:blank")
        page.unroute_all(behavior="ignoreErrors")
    # Chromium itself logs each refusal.
    statuses = {re.sub(r"^Failed to load .* status of (\d+) .*", r"\1", text) for text in errors}
    assert statuses == set(page.expected_statuses), errors
    assert [url for url in urls if not url.startswith(f"{served.url}/") or ADMIN_KEY in url] == []


def sign_in(page):
    page.goto(f"/#signin={signin.create_token(ADMIN_KEY)}")
    expect(page.get_by_role("navigation")).to_be_visible()
    return page


def search_and_select(page, text):
    page.get_by_role("combobox").fill(text)
    page.get_by_role("combobox").press("Enter")


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def get_region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def get_tab(page, name):
    return page.get_by_role("group", name="Lists").get_by_role("link", name=name)


def open_view(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()


def get_item_names(page):
    return page.locator(".ranking .name")


def parse_item_names(response):
    return [item["name"] for item in response.json()["items"]]
