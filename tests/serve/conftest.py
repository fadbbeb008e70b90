"""A server, and visits to it, for the page's tests."""

import pytest

from tests import commands


@pytest.fixture(scope="session")
def address(exported):
    with commands.serving(exported, env={"ICSL_TOKEN": "sesame"}) as (_, client):
        yield str(client.base_url)


@pytest.fixture
def visit(browser, address):
    """Opens the page in a new browser, which must meet no error and ask no other site."""
    from tests.serve.browsing import log_in

    contexts, faults = [], []

    def open_page(script="", address=address, **options):
        context = browser.new_context(viewport={"width": 340, "height": 700}, **options)
        contexts.append(context)
        context.add_init_script(script)
        context.on("weberror", lambda fault: faults.append(fault.error))
        context.on("request", lambda request: address in request.url or faults.append(request.url))
        page = context.new_page()
        page.goto(address)
        return log_in(page)

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def page(visit):
    return visit()
