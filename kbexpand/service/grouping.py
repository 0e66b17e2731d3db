"""Registrations that arrive during a commit share the next one."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

from kbexpand.records import Entity, Link

Outcome = tuple[int, dict[str, list[Link]]]
"""The version that holds some entities, and the likely duplicates of each."""
_Request = tuple[list[Entity], Future[Outcome]]


class GroupedRegistrations:
    """Nothing waits for a group to fill, so a lone request is as quick as without this."""

    def __init__(self, register: Callable[[list[Entity]], Outcome], most: int) -> None:
        """A group has at most `most` entities, unless one request does."""
        self._register, self._most = register, most
        self._waiting = deque[_Request]()
        self._changed, self._busy = threading.Condition(), False

    def __call__(self, entities: list[Entity]) -> Outcome:
        """Returns once these entities, whose ids are distinct, are stored."""
        outcome = Future[Outcome]()
        with self._changed:
            self._waiting.append((entities, outcome))
            while not outcome.done():
                if self._busy:
                    self._changed.wait()
                else:
                    self._lead(self._next_group())
        return outcome.result()

    def _next_group(self) -> list[_Request]:
        """In order of arrival. Two writes of one id get a commit each, and so a version that holds each."""
        group, ids = list[_Request](), set[str]()
        while self._waiting:
            more = {entity.id for entity in self._waiting[0][0]}
            if group and (ids & more or len(ids) + len(more) > self._most):
                break
            group.append(self._waiting.popleft())
            ids |= more
        return group

    def _lead(self, group: list[_Request]) -> None:
        self._busy = True
        self._changed.release()
        try:
            version, alike = self._register([entity for entities, _ in group for entity in entities])
            for entities, outcome in group:
                outcome.set_result((version, {e.id: alike[e.id] for e in entities if e.id in alike}))
        except Exception as error:
            for _, outcome in group:
                outcome.set_exception(error)
        finally:
            self._changed.acquire()
            self._busy = False
            self._changed.notify_all()
