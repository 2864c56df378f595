"""Why a request failed, whichever library made it, and when to try it again."""

import errno
import re
import sys
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

LONGEST_WAIT = 60.0


def causes(error: BaseException | None) -> list[BaseException]:
    """The error, then those that it wraps."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


def is_http_error(error: BaseException, *kinds: str) -> bool:
    """By class name. The Hub's client is httpx before its version 2, and httpx2 from then on."""
    libraries = filter(None, map(sys.modules.get, ("httpx", "httpx2")))
    return isinstance(error, tuple(getattr(one, kind) for one in libraries for kind in kinds))


def client_fault() -> str | None:
    """Why the environment lets no request to the Hub be made, and the fix."""
    from huggingface_hub import get_session

    try:
        get_session()
    except ImportError:
        return (
            "a SOCKS proxy is set, which needs a package that is missing. Run `pip install "
            "socksio`, or unset ALL_PROXY and any other variable that names that proxy"
        )
    except OSError:
        return "the certificates cannot be read. Correct SSL_CERT_FILE or SSL_CERT_DIR"
    except Exception:  # Not quoted: a proxy's address may hold a password.
        return (
            "the proxy settings cannot be read. Correct ALL_PROXY, HTTPS_PROXY, HTTP_PROXY or "
            "NO_PROXY; a proxy's address starts with http://, https:// or socks5://"
        )
    return None


def hub_fault(error: BaseException) -> str | None:
    """The cause and the fix, where neither the name nor the connection is at fault."""
    for one in causes(error):
        status = getattr(getattr(one, "response", None), "status_code", None)
        # The Hub answers 401 for a name that it does not know, so that one says nothing.
        if status == 403:
            return (
                "the Hub denied permission (HTTP 403). Give a token that may read it, with "
                "`hf auth login` or HF_TOKEN; a fine-grained one needs access to gated repositories"
            )
        if status == 429:
            return (
                "the Hub's rate limit was reached (HTTP 429). Wait a few minutes and repeat the "
                "command; `hf auth login` raises the limit"
            )
        if isinstance(status, int) and status >= 500:
            return f"the Hub has a fault of its own (HTTP {status}). Wait, and repeat the command"
        if isinstance(one, OSError) and one.errno in (errno.ENOSPC, errno.EDQUOT):
            return "the disk is full. Free some space, or set HF_HOME to a larger disk"
    return client_fault()


def seconds_to_wait(retry_after: str) -> float:
    """The header is a number of seconds or a date."""
    seconds = 0.0
    if re.fullmatch(r"\d+(\.\d+)?", retry_after.strip()):
        seconds = float(retry_after)
    else:
        with suppress(ValueError, OverflowError):
            date = parsedate_to_datetime(retry_after)
            seconds = (date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    return min(max(seconds, 0.0), LONGEST_WAIT)
