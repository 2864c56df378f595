"""Shorthand for the local backend's tests."""

from audit.backends.hardware import place
from audit.backends.local.backend import LocalBackend
from audit.checkpoints import open_checkpoint
from audit.records import Message
from audit.settings import Settings


def backend(folder, parent=None, **settings):
    checkpoint = open_checkpoint(str(folder), "modified")
    speaks_as = open_checkpoint(str(parent), "parent") if parent else checkpoint
    return backend_of(checkpoint, speaks_as, **settings)


def backend_of(checkpoint, speaks_as, **options):
    settings = Settings(**{"device": "cpu"} | options)
    placement = place(settings, speaks_as)
    return LocalBackend(checkpoint, speaks_as=speaks_as, settings=settings, placement=placement)


def ask(subject, requests):
    answered = [pair for batch in subject.answer(requests) for pair in batch]
    assert sorted(index for index, _ in answered) == list(range(len(requests)))
    return [response for _, response in sorted(answered, key=lambda pair: pair[0])]


def ask_one(subject, request):
    return ask(subject, [request])[0]


def chat(user="Hello", *, system=None, assistant=None):
    turns = {"system": system, "user": user, "assistant": assistant}
    return tuple(Message(role, content) for role, content in turns.items() if content is not None)
