"""Turns a provider's failure into a message for the user, with the cause and the next step."""

from ctxchat.core.config.presets import WORKSPACE_HEADER
from ctxchat.core.errors import ContextOverflowError, ProviderError, UnsupportedError
from ctxchat.core.providers.endpoints.endpoint import Endpoint
from ctxchat.core.providers.faults import Fault
from ctxchat.core.providers.wire import MalformedError
from ctxchat.core.text import one_line, visible

_LONGEST_QUOTE = 400


class TransientError(ProviderError):
    """A failure that is worth another try, after `wait` seconds if the provider named a time."""

    def __init__(
        self, reason: str, advice: str, *, status: int | None = None, wait: float | None = None
    ) -> None:
        super().__init__(f"{reason} {advice}", status=status)
        self.reason = reason
        self.wait = wait


def explain_fault(fault: Fault, endpoint: Endpoint, url: str) -> ProviderError:
    reason = reason_of(fault, endpoint)
    if fault.overflow:
        return ContextOverflowError(reason, limit=fault.limit, tokens=fault.tokens)
    if fault.refuses_tools:
        return UnsupportedError(reason, status=fault.status)
    if not fault.transient:
        return ProviderError(f"{reason} {_advice(fault, endpoint, url)}", status=fault.status)
    wait = fault.wait
    when = f"in {wait:,.0f} s" if wait and wait >= 1 else "later"
    return TransientError(reason, f"Try again {when}.", status=fault.status, wait=wait)


def reason_of(fault: Fault, endpoint: Endpoint) -> str:
    status = f"answered {fault.status}" if fault.status else "reported an error"
    return sentence(f"{endpoint.title} {status}: {quote(fault.message, endpoint)}")


def _advice(fault: Fault, endpoint: Endpoint, url: str) -> str:
    status = fault.status or 0
    if WORKSPACE_HEADER in fault.message:
        return "Set ANTHROPIC_WORKSPACE_ID to the workspace's id, which begins with wrkspc_."
    if fault.spent:
        return "Add credit or raise the quota there, or choose another model with /model."
    if fault.above_rate:
        return "Waiting cannot help: raise that limit, or choose another model with /model."
    if status in (401, 403) or "API key" in fault.message:
        return _key_advice(endpoint)
    if 300 <= status < 400:
        target = quote(fault.headers.get("location", "another address"), endpoint)
        return f"{url} redirects to {target}. If you trust that address, give it as --base-url."
    if status == 404 and "model" in fault.message.lower():
        pull = ", or fetch it with `ollama pull`" if "/api/" in url and endpoint.loopback else ""
        return f"Check the model's name; /model lists them{pull}."
    if status in (404, 405):
        return f"The address tried was {url}. Check --base-url; it usually ends in /v1."
    if status == 413:
        return "The request has too many bytes. Use /drop on a large attachment, or /compress."
    return "Try /retry, or choose another model with /model."


def _key_advice(endpoint: Endpoint) -> str:
    if not endpoint.key_variables:
        return f"Name the variable that holds its key in providers.{endpoint.provider}.api_key_env."
    verb = "Check the key in" if endpoint.key else "Put its key in"
    return f"{verb} {' or '.join(endpoint.key_variables)}."


def explain_malformed(error: MalformedError, endpoint: Endpoint, url: str) -> ProviderError:
    return ProviderError(
        sentence(f"{endpoint.title} sent {quote(str(error), endpoint)}")
        + f" Check that {url} is the API's address, and not a web interface or a login page."
    )


def quote(text: str, endpoint: Endpoint) -> str:
    """A server's text, fit to show. Keys are hidden before it is cut, so no part of one is left."""
    return visible(one_line(endpoint.scrub(text), _LONGEST_QUOTE)) or "no reason given"


def sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?", "…")) else f"{text}."
