"""Overflows and their look-alikes, the retry rules, and what an error may show."""

import json
import time
from email.utils import formatdate

import pytest

from ctxchat.core.errors import ContextOverflowError, ProviderError
from ctxchat.core.providers.faults import Fault
from tests.providers.talk import ask, reply
from tests.support.mock import Answer, Mock

MAXIMUM = "This model's maximum context length is 8192 tokens."


def error(message, **fields):
    return {"error": {"message": message, **fields}}


@pytest.mark.parametrize(
    ("body", "limit", "tokens"),
    [
        (error(f"{MAXIMUM} However, your messages resulted in 9001 tokens."), 8192, 9001),
        (
            error(
                "Input tokens exceed the configured limit of 272,000 tokens. "
                "Your messages resulted in 300,123 tokens."
            ),
            272_000,
            300_123,
        ),
        (error("Your input exceeds the context window of this model."), None, None),
        (error("Too much.", code="context_length_exceeded"), None, None),
        (error("prompt is too long: 213462 tokens > 200000 maximum"), 200_000, 213_462),
        (
            error("input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000"),
            200_000,
            198_000,
        ),
        (
            [
                error(
                    "The input token count (1196265) exceeds the maximum number of tokens "
                    "allowed (1048575)."
                )
            ],
            1_048_575,
            1_196_265,
        ),
        (error("The input token count exceeds the maximum number allowed 4096."), 4096, None),
        (error(f"{MAXIMUM} However, you requested about 9900 tokens."), 8192, None),
        (
            error(
                f"{MAXIMUM} However, you requested 9500 tokens (9000 in the messages, 500 in ..."
            ),
            8192,
            9000,
        ),
        (
            error("Provider returned error", metadata={"raw": json.dumps(error(MAXIMUM))}),
            8192,
            None,
        ),
        (error(f"{MAXIMUM} However, your prompt contains 9001 input tokens."), 8192, 9001),
        (error(f"{MAXIMUM} Your prompt contains at least 8193 input tokens."), 8192, None),
        (error(f"{MAXIMUM} Your prompt contains 91234 characters."), 8192, None),
        (error("Input length (9001) exceeds model's maximum context length (8192)."), 8192, 9001),
        (error("Please reduce the length of the messages or completion."), None, None),
        (
            {
                "object": "error",
                "message": "Prompt contains 40000 tokens and 0 draft tokens, too large for model "
                "with 32768 maximum context length",
            },
            32_768,
            40_000,
        ),
        ({"error": "Cannot truncate prompt with n_keep (5000) >= n_ctx (4096)"}, 4096, 5000),
        ({"error": "The model is loaded with context length of only 4096 tokens"}, 4096, None),
        ({"error": "Context size has been exceeded."}, None, None),
    ],
)
def test_overflow_shapes(body, limit, tokens):
    for fault in (Fault(body), Fault.read(json.dumps(body).encode(), 400, {})):
        assert (fault.overflow, fault.limit, fault.tokens) == (True, limit, tokens)


TPM = "Request too large on tokens per min (TPM): Limit 6000, Requested 9000, please reduce the length of the messages"  # noqa: E501
PER_DAY = [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}]


@pytest.mark.parametrize(
    ("answer", "requests", "advice"),
    [
        (Answer(TPM, status=429), 1, "Waiting cannot help"),
        (Answer(TPM, status=413), 1, "Waiting cannot help"),
        (Answer("Rate limit (TPM): Limit 6000, Used 5000, Requested 2000", status=429), 5, "later"),
        (Answer(status=413, error=error("Too long", type="request_too_large")), 1, "bytes"),
        (Answer(status=400, error=error("input too long", code="string_above_max_length")), 1, "/"),
        (Answer("max_tokens: 64000 > 8192, the maximum allowed", status=400), 1, "/model"),
        (Answer("You can only afford 100 tokens.", status=402), 1, "credit"),
        (Answer(status=429, error=error("No.", type="insufficient_quota")), 1, "credit"),
        (Answer(status=429, error=error("No.", code="project_spend_limit_exceeded")), 1, "credit"),
        (Answer(status=429, error=error("Quota exceeded.", details=PER_DAY)), 1, "quota"),
        (Answer(status=429, headers={"Retry-After": "3600"}), 1, "in 3,600 s"),
        (Answer(status=500, headers={"x-should-retry": "false"}), 1, "/retry"),
        (Answer(status=400, headers={"x-should-retry": "true"}), 5, "later"),
        (Answer(status=502, raw=b"<html>Bad gateway</html>"), 5, "a web page"),
        *((Answer(status=status), 5, "later") for status in (408, 409, 500, 503)),
        (Answer("No such model", status=404), 1, "model's name"),
        (Answer("Not found", status=404), 1, "/v1/chat/completions"),
        (Answer("Bad key", status=401), 1, "api_key_env"),
    ],
)
async def test_other_refusals(dial, answer, requests, advice):
    with Mock(script=lambda _: answer) as mock, pytest.raises(ProviderError) as caught:
        await reply(await dial(mock))
    assert not isinstance(caught.value, ContextOverflowError)
    assert (len(mock.requests), caught.value.status) == (requests, answer.status)
    assert advice in str(caught.value)


@pytest.mark.parametrize(("purpose", "retries", "sent"), [("summary", 4, 3), ("chat", 0, 1)])
async def test_how_often_it_is_tried(dial, purpose, retries, sent):
    with Mock(script=lambda _: Answer(status=500)) as mock, pytest.raises(ProviderError):
        await reply(await dial(mock, retries=retries), ask(purpose=purpose))
    assert len(mock.requests) == sent


def test_the_wait_that_was_asked_for():
    def wait(body=None, **headers):
        return Fault(body, 429, {k.replace("_", "-"): v for k, v in headers.items()}).wait

    assert wait(retry_after="7", retry_after_ms="250") == 0.25
    assert 25 < wait(retry_after=formatdate(time.time() + 30, usegmt=True)) <= 30
    assert wait([error("Slow down.", details=[{"retryDelay": "12.5s"}])]) == 12.5
    assert {wait(retry_after=value) for value in ("nan", "-1", "soon", "1e999")} == {None}


@pytest.mark.parametrize("lead", ["Incorrect key: ", "x" * 365, "x" * 390])
@pytest.mark.parametrize("form", ["status", "stream", "garbage"])
async def test_no_key_or_escape_is_shown(dial, vendor, lead, form):
    key = "sk-secret-0123456789abcdefghij"
    text = f"{lead}{key} \x1b[2J"
    answer = {
        "status": Answer(text, status=401),
        "stream": Answer(error=error(text)),
        "garbage": Answer(raw=f"data: {text}\n\n".encode()),
    }[form]
    with Mock(script=lambda _: answer, key=key) as mock, pytest.raises(ProviderError) as caught:
        await reply(await dial(vendor("deepseek", mock)))
    assert "[hidden]" in str(caught.value) or len(lead) == 390
    assert "sk-sec" not in str(caught.value) and "\x1b" not in str(caught.value)
