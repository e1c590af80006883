"""The reference page and `help()` show what the code has."""

import ast
import inspect
import pydoc
import re
from pathlib import Path

import pytest

import crypte
from docs import make_reference as reference

OF_THE_SDK = [kind for kind in reference.CLASSES if kind.__module__.startswith("crypte.")]


def help_on(thing):
    return pydoc.render_doc(thing, renderer=pydoc.plaintext)


def test_the_page_is_up_to_date():
    written = reference.PAGE.read_text(encoding="utf-8")
    assert written == reference.page(), "Run: python docs/make_reference.py"


def test_type_checkers_are_given_the_names_that_load():
    tree = ast.parse(Path(crypte.__file__).read_text())
    exported = [each.asname for each in ast.walk(tree) if getattr(each, "asname", None)]
    assert sorted(exported) == crypte.__all__


@pytest.mark.parametrize("kind", OF_THE_SDK, ids=lambda kind: kind.__name__)
def test_help_on_a_class_shows_every_signature_and_docstring(kind):
    shown = help_on(kind)
    assert kind.__doc__
    assert "Unpack" not in shown
    for name, member in reference.members(kind).items():
        assert member.__doc__, name
        assert member.__doc__.splitlines()[0] in shown
        assert not inspect.isfunction(member) or re.search(rf" {name}\([\s|]*self", shown)


@pytest.mark.parametrize("function", reference.FUNCTIONS, ids=lambda each: each.__name__)
def test_help_on_a_function_names_its_keywords(function):
    assert function.__doc__
    assert "**" not in help_on(function)


@pytest.mark.parametrize("connect", [crypte.connect, crypte.connect_async])
def test_an_instance_shows_its_keywords(connect):
    client = connect(crypte.Profile(analytics_url="http://127.0.0.1:1"))  # nothing is sent
    assert list(inspect.signature(client.sql).parameters) == [
        "query", "epsilon", "noise", "rho", "nonnegative", "query_id", "progress",
    ]  # fmt: skip
    assert re.search(r"sql\([\s|]*self,[\s|]*query", help_on(client))
    assert "Spend `epsilon`" in help_on(client.sql)
    assert "sheet: str | None = ..." in help_on(client.dataset("staff").upload)
