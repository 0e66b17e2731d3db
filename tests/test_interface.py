import inspect

import pytest
from helpers import ROOT
from reference import GENERATED

import kbexpand
from kbexpand.records.options import LinkKeywords, LinkOptions
from kbexpand.service.handlers import Handlers
from kbexpand.service.operations import OPERATIONS


def test_every_caller_takes_the_same_options():
    keywords = list(inspect.signature(kbexpand.KnowledgeBase.link).parameters)[2:]
    assert keywords == list(LinkOptions.model_fields) == list(LinkKeywords.__annotations__)


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation_has_a_handler_that_takes_what_it_declares(name):
    operation = OPERATIONS[name]
    extras = filter(None, (operation.request, operation.is_conditional, operation.depends_on_right))
    declared = ["self", *operation.path_parameters, *operation.query, *extras]
    assert len(inspect.signature(getattr(Handlers, name)).parameters) == len(declared)


@pytest.mark.parametrize("name", GENERATED)
def test_what_is_generated_is_current(name):
    assert (ROOT / name).read_text() == GENERATED[name](), "run `make reference`"
