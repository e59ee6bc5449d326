"""The console beside another admin: stale saves, clearing weights and cancelling jobs."""

from playwright.sync_api import expect
from support.console import sign_in
from support.processes import WORKED_EXAMPLE
from whyldr.service.versions import registry
from whyldr.store.records import jobs


def test_stale_save_shows_error_and_clearing_can_be_cancelled(store, chromium):
    store.load(WORKED_EXAMPLE)
    store.run("train", "--preset", "h")
    with store.serve() as served, chromium.new_context(base_url=served.url) as context:
        page = context.new_page()
        sign_in(page)
        page.get_by_role("link", name="Weights").click()
        weight_input = page.get_by_label("Exact α of popular:UR")
        weight_input.fill("2")

        def save_first(route):  # any earlier, and the page would notice the version before the click
            registry.save_weights(store.database, {"popular:UR": 5})
            route.continue_()

        page.route("**/admin/weights", save_first, times=1)
        page.get_by_role("button", name="Save as a new version").click()
        expect(page.get_by_role("alert")).to_contain_text("version 2 is now active")
        expect(weight_input).to_have_value("5.000")

        jobs.create_job(store.database, "blocker")  # keeps the next job queued
        page.get_by_role("button", name="Clear manual weights").click()
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator(".job")).to_contain_text("Cancelled")
    assert registry.require_active(store.database).version == 2
