"""Which of a server's models an address means."""

from audit.backends.address import FORM, public_name
from audit.backends.server.client import Client, Failure
from audit.backends.server.endpoint import Endpoint, attempted
from audit.backends.server.generator import GREETING, conversation
from audit.backends.server.shapes import ChatCompletion, Listed, Listing
from audit.errors import AuditError, did_you_mean

_MOST_NAMED = 8
_NO_MODEL = "no such model"


def find_model(client: Client, side: str) -> Listed:
    name, listed = client.address.model, _listing(client)
    if not name and len(listed) == 1:
        return listed[0]
    for found in (
        [model for model in listed if model.id == name],
        [
            model
            for model in listed
            if name in (public_name(model.id), model.id.split(":latest")[0])
        ],
    ):
        if len(found) == 1:
            return found[0]
    # Some servers load a model that they don't list. Others answer to any name with the one
    # that they hold, and the card would then name the wrong model.
    if name and (not listed or (_answers(client, name) and not _answers(client, _NO_MODEL))):
        return Listed(id=name)
    known = [client.quoted(model.id) for model in listed]
    server = f"The {side} server at {client.address.base}"
    offer = f" It lists: {', '.join(known[:_MOST_NAMED])}{' …' * (len(known) > _MOST_NAMED)}."
    if not name:
        raise AuditError(f"{server} needs a model's name: write {FORM}.{offer if known else ''}")
    nearest = did_you_mean(name, [*known, *map(public_name, known)])
    raise AuditError(f"{server} has no model '{client.quoted(name)}'.{nearest}{offer}")


def _listing(client: Client) -> list[Listed]:
    try:
        return client.ask(f"{client.address.base}/models", None, Listing).data
    except Failure as failure:
        if not failure.turned_down or failure.status == 401:
            raise
        return []  # Chat completions are all that a server needs.


def _answers(client: Client, name: str) -> bool:
    chat = Endpoint(client, "/chat/completions", ChatCompletion, name, {})
    return attempted(lambda: chat.negotiate(conversation(GREETING))) is not None
