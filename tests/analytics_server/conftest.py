"""The console in Chromium, for a test file that has a fixture `dataset`."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.data import EXACT
from tests.support.programs import lacking
from tests.support.waiting import PATIENCE

expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        lacking("Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--no-proxy-server"])


class Console:
    def __init__(self, page, servers, dataset, name):
        self.page, self._servers, self._dataset, self._name = page, servers, dataset, name
        self._before = len(servers.charges(dataset))

    def issue(self, role="analyst", *others):
        issued = self._servers.client.create_token(self._name, role, [self._dataset.name, *others])
        self.token, self.token_id = issued.token, issued.id
        return self.token

    def sign_in(self, role="analyst", *others):
        self.page.get_by_label("Token").fill(self.issue(role, *others))
        self.button("Sign in").click()
        expect(self.page.locator("#about summary").last).to_be_attached()

    def button(self, name):
        return self.page.get_by_role("button", name=name)

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def write(self, sql, epsilon=EXACT):
        self.field("Write SQL").check()
        self.field("SQL").fill(sql.format(self._dataset.name))
        self.field("Epsilon").fill(str(epsilon))

    def review(self):
        self.button("Review the spend").click()
        expect(dialog := self.page.get_by_role("dialog")).to_be_visible()
        return dialog

    def spend(self):
        self.review()
        self.page.locator("#spend").click()

    def table(self):
        expect(self.page.locator("tbody").first).to_be_visible()
        rows = self.page.locator("tbody tr").all()
        return [tuple(row.locator("td").all_text_contents()) for row in rows]

    @property
    def charges(self):
        return len(self._servers.charges(self._dataset)) - self._before


@pytest.fixture
def console(browser, servers, dataset, request):
    """Fails the test on a script's error, a dialog, a breach of policy or a foreign request."""
    url, faults = f"http://127.0.0.1:{servers.analytics.port}/", []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(1000 * PATIENCE)
        context.on("weberror", faults.append)
        context.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        context.on("console", lambda m: "Failed to load" in m.text or faults.append(m.text))
        context.on("request", lambda r: r.url.startswith(url) or faults.append(r.url))
        (page := context.new_page()).goto(url)
        yield Console(page, servers, dataset, request.node.name)
        assert not faults
