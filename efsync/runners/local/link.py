"""What passes between a local worker and the orchestrator, beside units and their outcomes."""

import queue
import threading
from collections.abc import Callable, Hashable
from itertools import count
from typing import Any, NamedTuple

from efsync.core.errors import EfsyncError, FatalError, explain
from efsync.stores.context import StoreContext


def locked(send: Callable[[object], None]) -> Callable[[object], None]:
    """Makes a connection's `send` safe for several threads."""
    lock = threading.Lock()

    def send_whole(message: object) -> None:
        with lock:
            send(message)

    return send_whole


class Pause(NamedTuple):
    who: Hashable
    reason: str  # empty when the pause has ended


class Demand(NamedTuple):
    """The fields of a worker's StoreContext that change during a run."""

    threads: int
    shard_seconds: float
    thread_is_idle: bool
    process_is_idle: bool

    def apply(self, context: StoreContext) -> None:
        context.threads, context.shard_seconds, context.thread_is_idle, context.process_is_idle = self


class Question(NamedTuple):
    number: int
    topic: str
    argument: Any


class Answer(NamedTuple):
    number: int
    value: Any  # or the EfsyncError to raise


class Link:
    """The worker's end. It makes the worker's StoreContext reach the orchestrator's."""

    def __init__(self, context: StoreContext, send: Callable[[object], None]) -> None:
        self._context = context
        self._send = send
        self._numbers = count()
        self._waiting: dict[int, queue.SimpleQueue[Any]] = {}
        context.ask = self._ask
        context.on_pause = lambda who, reason: self._tell(Pause(who, reason))

    def _tell(self, message: object) -> None:
        try:
            self._send(message)
        except ConnectionError:  # the orchestrator has gone, and this process is about to follow
            self._context.stop.set()

    def _ask(self, topic: str, argument: Any) -> Any:
        number = next(self._numbers)
        inbox = self._waiting[number] = queue.SimpleQueue()
        self._tell(Question(number, topic, argument))
        while True:
            try:
                value = inbox.get(timeout=0.25)
            except queue.Empty:
                self._context.checkpoint()
                continue
            if isinstance(value, EfsyncError):
                raise value
            return value

    def take(self, answer: Answer) -> None:
        self._waiting.pop(answer.number).put(answer.value)


def answer(context: StoreContext, question: Question, send: Callable[[Answer], None]) -> None:
    """The orchestrator's end. Run it on another thread, as the source of credentials may take long to reply."""
    try:
        value = context.answers[question.topic](question.argument)
    except EfsyncError as error:
        value = error
    except Exception as error:  # the worker must not be left waiting
        value = FatalError(f"internal error: {explain(error)}")
    send(Answer(question.number, value))
