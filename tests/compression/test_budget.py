import pytest

from ctxchat.core.budget.limits import Limits
from ctxchat.core.budget.working import DEFAULT_BUDGET, plain_budget
from ctxchat.core.events import Budget, CompressionEnded, Reported
from ctxchat.core.providers.models import prices
from tests.support import filler
from tests.support.mock import Answer
from tests.support.talk import conversation, down

SMALL = {"budget": 8000, "recall": {"auto": False}}


def long_answers(seen):
    return Answer(filler.prose(900, seen.number), chunk=9999)


@pytest.mark.parametrize(("window", "budget"), [(1_000_000, DEFAULT_BUDGET), (32_768, 28_672)])
async def test_by_default_it_is_the_smaller_of_the_room_and_120000(start, window, budget):
    talk = await start(window)
    await talk.say("Hello")
    assert talk.of(Budget)[0].budget == budget


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-4-5", "gemini/gemini-1.5-pro"])
def test_the_default_is_below_a_step_in_the_price(model):
    step = prices.first_step(model)
    assert plain_budget(Limits(1_000_000, "table"), None, step) < step


async def test_a_low_price_step_lowers_the_default_but_not_a_choice(start, monkeypatch):
    monkeypatch.setattr(prices, "first_step", lambda model_id: 100_000)
    talk = await start(1_000_000)
    budgets = [await talk.say(command) for command in ("/budget", "/budget 110k")]
    assert [talk.of(Reported, each)[0].data.budget for each in budgets] == [95_000, 110_000]


async def test_requests_stay_within_it_on_a_large_window(start):
    talk = await start(200_000, settings=SMALL)
    talk.answer = long_answers
    for turn in range(20):
        await talk.say(f"Next, {turn}.")
    assert set(talk.states) == {"success"}
    assert max(seen.tokens for seen in talk.sent()) < 8000


async def test_it_never_holds_a_request_that_fits_the_window(start):
    talk = await start(200_000, settings=SMALL)
    talk.summarise = down
    await talk.load(conversation(80))
    for _ in range(5):
        await talk.say("Go on.")
    assert talk.outcomes == ["done"] * 5
    assert "Answer 0." in talk.sent()[-1].text


async def test_the_command_sets_it_for_the_session(start):
    talk = await start(200_000, settings=SMALL)
    await talk.load(conversation(40))
    await talk.say("/budget MAX")
    await talk.restart()
    await talk.say("Go on.")
    assert (talk.of(Budget)[-1].budget, talk.states) == (175_000, [])
    for typed, budget in [("50,000", 50_000), ("0.1M", 100_000), ("9m", 175_000), ("reset", 8000)]:
        [report] = talk.of(Reported, await talk.say(f"/budget {typed}"))
        assert f"is {budget:,} tokens" in report.text


@pytest.mark.parametrize("typed", ["0", "-5", "lots", "12", "1e99"])
async def test_a_wrong_size_is_refused_with_the_right_form(start, typed):
    talk = await start()
    await talk.say(f"/budget {typed}")
    assert "such as 200000 or 200k, or max" in talk.notices


@pytest.mark.parametrize("attached", [True, False])
async def test_a_large_message_goes_in_whole_and_stays(start, attached):
    talk = await start(200_000, settings=SMALL)
    book = filler.prose(15_000, "book")
    (talk.folder / "book.txt").write_text(book)
    await talk.say("Read @book.txt" if attached else f"Read this: {book}")
    assert talk.notices.count("working budget rises from 8,000") == 1
    assert talk.states == []
    talk.answer = long_answers
    while len(talk.states) < 3:
        await talk.say("Go on.")
    await talk.restart()
    await talk.say("Go on.")
    assert set(talk.states) == {"success"}
    assert all(seen.text.count(book) == 1 for seen in talk.sent())
    assert max(seen.tokens for seen in talk.sent()) < talk.sent()[0].tokens + 8000
    assert talk.notices.count("working budget rises") == 1


async def test_a_failed_summary_does_not_clear_a_large_attachment(start):
    talk = await start(200_000, settings=SMALL)
    talk.summarise, talk.answer = down, long_answers
    (talk.folder / "book.txt").write_text(book := filler.prose(6000, "book"))
    for text in ["Read @book.txt", *["Go on."] * 8]:
        await talk.say(text)
    assert talk.states
    assert book in talk.sent()[-1].text


@pytest.mark.parametrize("command", ["/drop 1", "/compress offline"])
async def test_the_user_can_set_a_large_message_aside(start, command):
    talk = await start(200_000, settings=SMALL)
    (talk.folder / "book.txt").write_text(book := filler.prose(6000, "book"))
    talk.answer = long_answers
    for text in ["Read @book.txt", "Go on.", "Go on.", "Go on.", "/compress", command, "Go on."]:
        await talk.say(text)
    assert talk.states[0] == "success"
    assert book not in talk.sent()[-1].text
    assert talk.of(Budget)[-1].budget == 8000


async def test_a_large_message_is_summarised_once_the_window_needs_the_room(start):
    talk = await start(200_000, settings=SMALL)
    (talk.folder / "book.txt").write_text(filler.prose(9000, "book"))
    talk.answer = long_answers
    for text in ["Read @book.txt", "Go on.", "Go on.", "Go on.", "/compress"]:
        await talk.say(text)
    await talk.restart(context_window=8192)
    await talk.say("Go on.")
    assert (talk.outcomes[-1], talk.states[-1]) == ("done", "success")
    assert talk.of(CompressionEnded)[-1].after < 4000


async def test_a_16_kb_file_takes_a_few_reads_on_a_16k_window(start):
    talk = await start(16_384)
    lines = [f"    total_{n} = price[{n}] * rate({n % 7})  # row {n}" for n in range(345)]
    (talk.folder / "a.py").write_text(text := "\n".join(lines))
    assert len(text) > 16_000

    def read_on(seen):
        last = seen.messages[-1].text
        if "offset" in last or "Read it" in last:
            offset = int(last.rpartition("offset ")[2].rstrip(".]")) if "offset" in last else 1
            return Answer(calls=[("read_file", {"path": "a.py", "offset": offset})])
        return Answer("Done.")

    talk.answer = read_on
    await talk.say("Read it.")
    assert len(talk.sent()) - 1 <= 4
    assert all(line in talk.sent()[-1].text for line in lines)
