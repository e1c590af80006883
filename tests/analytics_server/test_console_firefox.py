"""The console's main path in Firefox, which Mozilla's Marionette drives."""

import pytest

from tests.support.data import EXACT
from tests.support.programs import installed
from tests.support.waiting import PATIENCE, eventually

pytestmark = pytest.mark.slow

WARDS = {"Surgery": 7, "Oncology": 4, "Transplant": 2}


@pytest.fixture
def firefox(tmp_path):
    program = installed("firefox-esr")
    from marionette_driver.marionette import Marionette  # installed on Linux only

    log = str(tmp_path / "firefox.txt")
    firefox = Marionette(bin=program, port=0, headless=True, gecko_log=log, workspace=str(tmp_path))
    try:
        firefox.start_session()
        firefox.timeout.implicit = PATIENCE
        yield firefox
    finally:
        firefox.cleanup()


def test_from_sign_in_to_an_answer(firefox, servers):
    def shown(path):
        element = firefox.find_element("xpath", path)
        assert eventually(element.is_displayed)
        return element

    rows = [{"ward": ward} for ward, count in WARDS.items() for _ in range(count)]
    dataset = servers.new_dataset({"columns": {"ward": {"values": list(WARDS)}}}, rows)
    token = servers.client.create_token("firefox", "analyst", [dataset.name]).token
    firefox.navigate(f"http://127.0.0.1:{servers.analytics.port}/")
    shown("//input[@id='token']").send_keys(token)
    shown("//button[.='Sign in']").click()
    shown("//label[.='ward']").click()
    shown("//input[@id='epsilon']").clear()
    shown("//input[@id='epsilon']").send_keys(str(EXACT))
    shown("//button[.='Review the spend']").click()
    spend = shown(f"//button[.='Spend {EXACT}']")
    assert not servers.charges(dataset)
    spend.click()
    for ward, count in WARDS.items():
        assert shown(f"//tbody/tr[*[1]='{ward}']/*[2]").text == str(count)
    assert shown("//figure").rect["height"] > 0
    assert shown("//ol[@id='past']//button").text == "Open"
    assert len(servers.charges(dataset)) == 1
