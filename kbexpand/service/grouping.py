"""Requests that arrive while others are at work share the next batch."""

import errno
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

from kbexpand.kb.engine import Registered
from kbexpand.records.abandoning import HasLeft, caller_has_left, stop_if_abandoned, unless
from kbexpand.records.core import Document, Entity
from kbexpand.records.options import LinkOptions
from kbexpand.service.cost import cost
from kbexpand.service.threads import one_core_thread, thread_pool

Request = TypeVar("Request")
Outcome = TypeVar("Outcome")
Linked = tuple[list[Document], dict[str, Any]]
"""Documents, and what the answer says about their version."""

_GROUP_COST, _DOCUMENTS = 30_000, 64
"""Of a group of requests to link, and so of what a short one may have to wait for."""
_ONE_CORE_COST = 6000
"""So small a group gains little from a second core, and at each step it would wait for one that is busy."""
_LONG_REQUESTS = 4


class Grouped(Generic[Request, Outcome]):
    """Each of `threads` runs a group. Nothing waits for one to fill, so a lone request loses no time."""

    def __init__(self, threads: ThreadPoolExecutor) -> None:
        self._waiting = deque[tuple[Request, Future[Outcome]]]()
        self._threads = threads
        self._taking = threading.RLock()

    def _go_together(self, requests: list[Request]) -> bool:
        raise NotImplementedError

    def _run(self, requests: list[Request]) -> Iterable[Outcome]:
        """Each request is answered as soon as its outcome is yielded."""
        raise NotImplementedError

    def __call__(self, request: Request) -> Outcome:
        """Return a request's outcome, once its group has run."""
        outcome = Future[Outcome]()
        self._waiting.append((request, outcome))
        self._threads.submit(self._run_next)
        return outcome.result()

    def _run_next(self) -> None:
        with self._taking:
            if not self._waiting:  # An earlier group took this request along.
                return None
            group = [self._waiting.popleft()]
            while self._waiting and self._go_together([request for request, _ in (*group, self._waiting[0])]):
                group.append(self._waiting.popleft())
            if len(group) > 1:  # Under load the other threads wait, since a small group costs nearly as much.
                return self._answer(group)
        return self._answer(group)

    def _answer(self, group: list[tuple[Request, Future[Outcome]]]) -> None:
        try:
            for (_, outcome), result in zip(group, self._run([request for request, _ in group]), strict=True):
                outcome.set_result(result)
        except BaseException as error:  # A panic in a Rust library is no Exception.
            # Those behind a storage that hangs would each wait as long again.
            with self._taking:
                while getattr(error, "errno", None) == errno.ETIMEDOUT and self._waiting:
                    group.append(self._waiting.popleft())
            for _, outcome in group:
                if not outcome.done():
                    outcome.set_exception(error)


class GroupedRegistrations(Grouped[list[Entity], Registered]):
    """A call returns once its entities, whose ids are distinct, are stored.

    A group is encoded together. Each request gets its own commit, so that its version undoes no other.
    """

    def __init__(self, register: Callable[[list[list[Entity]]], Iterable[Registered]], most: int) -> None:
        """A group has at most `most` entities, unless one request does."""
        super().__init__(ThreadPoolExecutor(1))
        self._register = register
        self._most = most

    def _go_together(self, requests: list[list[Entity]]) -> bool:
        """A group is encoded as one batch, whose ids must be distinct."""
        ids = [entity.id for entities in requests for entity in entities]
        return len(set(ids)) == len(ids) <= self._most

    def _run(self, requests: list[list[Entity]]) -> Iterable[Registered]:
        return self._register(requests)


class _LinkRequest(NamedTuple):
    documents: list[Document]
    options: LinkOptions
    has_left: HasLeft


class GroupedLinks(Grouped[_LinkRequest, Linked]):
    """A group takes its snapshot after its last request came, so each sees every earlier write."""

    def __init__(self, link: Callable[[list[Document], LinkOptions], Linked], light: bool = False) -> None:
        """Every thread that runs the model keeps a heap and a team of OpenMP threads, so there are few.

        One takes all groups, and hands the small ones to a thread that has no team. Light reads have two,
        since even one of those can take several times as long as the next.
        """
        super().__init__(thread_pool(2 if light else 1, light))
        self._link = link
        self._long = ThreadPoolExecutor(_LONG_REQUESTS)
        self._one_core = None if light else one_core_thread()

    def link(self, asked: tuple[list[Document], LinkOptions]) -> Linked:
        """Return a request's linked documents. A long one runs beside the groups, to hold none up."""
        request = _LinkRequest(*asked, caller_has_left.get())
        if self._go_together([request]):
            return self(request)
        return self._long.submit(self._link_together, [request]).result()[0]

    def _go_together(self, requests: list[_LinkRequest]) -> bool:
        documents = _documents_of(requests)
        kinds = {request.options.model_dump_json() for request in requests}  # Python holds 1 == True.
        return len(kinds) == 1 and len(documents) <= _DOCUMENTS and cost(documents) <= _GROUP_COST

    def _run(self, requests: list[_LinkRequest]) -> list[Linked]:
        if self._one_core and cost(_documents_of(requests)) <= _ONE_CORE_COST:
            return self._one_core.submit(self._link_together, requests).result()
        return self._link_together(requests)

    def _link_together(self, requests: list[_LinkRequest]) -> list[Linked]:
        """A group is dropped once all of its callers have left."""
        with unless(lambda: all(request.has_left() for request in requests)):
            stop_if_abandoned()
            linked, version = self._link(_documents_of(requests), requests[0].options)
        answers = iter(linked)
        return [(list(islice(answers, len(request.documents))), version) for request in requests]


def _documents_of(requests: list[_LinkRequest]) -> list[Document]:
    return [document for request in requests for document in request.documents]
