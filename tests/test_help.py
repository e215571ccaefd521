"""What Shift-Tab shows for each public name: real parameters, each explained, and an example."""

import doctest
import inspect
import re

import pytest

import palter as pt

MODULES = (pt, pt.datasets, pt.detection, pt.negotiation, pt.scenarios)
PUBLIC = {
    f"{module.__name__.rpartition('.')[2]}.{name}": getattr(module, name)
    for module in MODULES
    for name in module.__all__
    if callable(getattr(module, name))
}
ERRORS = [n for n, each in PUBLIC.items() if inspect.isclass(each) and issubclass(each, Exception)]
VERBS_AND_NOUNS = [name for name in PUBLIC if name not in ERRORS]


def explained(docstring):
    """The names under `Args:`. One entry may list several, with commas between."""
    section = re.search(r"^Args:\n((?: .*\n?|\n)*)", inspect.cleandoc(docstring), re.M)
    entries = re.findall(r"^    ([\w*][\w*, ]*):", section[1] if section else "", re.M)
    return set(re.findall(r"\w+", " ".join(entries)))


@pytest.mark.parametrize("name", ERRORS)
def test_an_error_has_a_docstring(name):
    assert PUBLIC[name].__doc__


@pytest.mark.parametrize("name", VERBS_AND_NOUNS)
def test_the_signature_shows_real_parameters(name):
    kinds = [each.kind.name for each in inspect.signature(PUBLIC[name]).parameters.values()]
    assert kinds != ["VAR_POSITIONAL", "VAR_KEYWORD"]


@pytest.mark.parametrize("name", VERBS_AND_NOUNS)
def test_the_docstring_explains_each_parameter(name):
    parameters = set(inspect.signature(PUBLIC[name]).parameters)
    assert explained(PUBLIC[name].__doc__ or "") == parameters


@pytest.mark.parametrize("name", VERBS_AND_NOUNS)
def test_the_docstring_has_an_example_that_is_run(name):
    examples = doctest.DocTestParser().get_examples(PUBLIC[name].__doc__ or "")
    assert examples
    assert not any(example.options.get(doctest.SKIP) for example in examples)
