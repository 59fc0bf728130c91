"""What the screen shows while a turn or a compression runs, and what Esc does to each."""

import threading
from types import SimpleNamespace

import pytest

from ctxchat.ui.widgets import activity
from tests.support.mock import Answer

WORDS = "The service keeps its state in a small table and answers quickly. "
SUMMARY = Answer("## Goal\nKeep the service running.\n\n## Progress\nNotes were exchanged.")
NO_AUTO = {"auto": False}


def scripted(summary, reply=None):
    return lambda seen: summary if seen.purpose == "summary" else reply or Answer(WORDS * 80)


def summaries(mock):
    return [seen for seen in mock.requests if seen.purpose == "summary"]


async def fill(user, turns=4):
    for turn in range(turns):
        await user.ask(f"question {turn}")


async def fill_until_a_summary_is_asked_for(user, mock):
    while not summaries(mock):
        answered = user.chat.stored.last_seq + 2
        await user.send("go on")
        await user.until(lambda n=answered: summaries(mock) or user.chat.stored.last_seq >= n)
    await user.sees("Compressing")


async def test_esc_closes_an_endless_stream_and_keeps_what_came(start, mock):
    mock.script = lambda seen: Answer("partial words " * 5000, drip=0.02)
    async with start() as user:
        await user.send("go")
        await user.sees("partial words", "Answering", "Esc stop")
        await user.press("escape")
        await user.until(lambda: mock.requests[0].hung_up)
        await user.sees("Enter send")
        reply = user.chat.stored.entries()[-1]
        assert (reply.stop, reply.text[:13]) == ("cancelled", "partial words")


async def test_a_retry_counts_down(start, mock):
    mock.script = lambda seen: Answer("Slow [/] down", status=429, headers={"Retry-After": "20"})
    async with start() as user:
        await user.send("go")
        await user.sees("Retrying in ")
        await user.press("escape")
        await user.no_longer_sees("Retrying in ")


async def test_a_queued_message_shows_and_can_be_taken_back(start, mock):
    hold = threading.Event()
    mock.script = lambda seen: Answer("Fine.", hold=hold)
    async with start() as user:
        await user.send("first")
        await user.until(lambda: mock.requests)
        await user.type("second [/]\t")
        await user.sees("Queued second [/]", "Waiting for the model")
        await user.press("up")
        await user.no_longer_sees("Queued")
        await user.type(" edited\t")
        hold.set()
        await user.chat.idle()
        assert [r.messages[-1].text for r in mock.requests] == ["first", "second [/] edited"]


async def test_the_clock_times_what_is_going_on_and_a_long_turn(start, mock, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(activity, "time", clock)
    hold = threading.Event()
    mock.script = lambda seen: Answer(calls=[("shell", {"command": "true"})], hold=hold)
    async with start() as user:
        await user.send("Run it")
        await user.until(lambda: mock.requests)
        await user.sees("Waiting for the model 0s")
        clock.monotonic = lambda: 75
        hold.set()
        await user.sees("Waiting for your answer 0s · turn 1m 15s")
        await user.press("escape")


async def test_the_meter_moves_with_the_draft_without_a_layout_pass(start, monkeypatch):
    async with start() as user:
        meter = user.app.main.meter
        await user.until(lambda: f"{meter.reading.budget.tokens:,} / 7,168" in user.screen)
        await user.settle()
        before, layouts = meter.reading.budget.tokens, []
        monkeypatch.setattr(user.app.main, "_refresh_layout", lambda *a, **k: layouts.append(a))
        await user.type("some words to count")
        await user.until(lambda: meter.reading.budget.tokens > before)
        await user.until(lambda: f"{meter.reading.budget.tokens:,} / 7,168" in user.screen)
        await user.ask("!")
        assert not layouts


async def test_a_window_that_nobody_stated_is_marked(start, mock):
    mock.advertise = False
    async with start() as user:
        await user.sees("assumed", "~")


async def test_success_on_screen(start, mock):
    mock.script = scripted(SUMMARY)
    async with start(compress=NO_AUTO) as user:
        await fill(user)
        before = user.app.main.meter.reading.budget.tokens
        await user.send("/compress")
        await user.sees("✓", "Compression succeeded")
        await user.until(lambda: user.app.main.meter.reading.budget.tokens < before * 0.7)
        await user.no_longer_sees("Compressing")


async def test_degraded_on_screen(start, mock, folder):
    (folder / "notes.txt").write_text(WORDS * 40)

    def script(seen):
        if seen.purpose == "summary":
            return Answer("down", status=400)
        asked = seen.messages[-1].role == "user"
        return Answer(calls=[("read_file", {"path": "notes.txt"})]) if asked else Answer("Read.")

    mock.script = script
    async with start(compress=NO_AUTO) as user:
        await fill(user, 5)
        await user.send("/compress")
        await user.sees("▲", "Compression degraded")


async def test_failed_on_screen(start, mock):
    mock.script = scripted(Answer("no [/] summary", status=400))
    async with start(compress=NO_AUTO) as user:
        await fill(user)
        await user.send("/compress")
        await user.sees("✗", "Compression failed")


@pytest.mark.parametrize("automatic", [True, False])
async def test_esc_leaves_the_summary_request_open(start, mock, automatic):
    hold = threading.Event()
    mock.script = scripted(Answer(SUMMARY.text, hold=hold))
    async with start(compress={"auto": automatic}) as user:
        if automatic:
            await fill_until_a_summary_is_asked_for(user, mock)
        else:
            await fill(user)
            await user.send("/compress")
            await user.until(lambda: summaries(mock))
        await user.press("escape")
        await user.sees("goes on", "Compressing")
        assert not summaries(mock)[0].ended
        hold.set()
        await user.sees("Compression succeeded")
        assert [seen.hung_up for seen in summaries(mock)] == [False]


async def test_a_summariser_that_hangs_blocks_nothing(start, mock):
    mock.script = scripted(Answer(hold=threading.Event()))
    async with start(compress=NO_AUTO) as user:
        await fill(user)
        await user.send("/compress")
        await user.sees("Compressing 1s")
        await user.press("escape", "pageup")
        await user.type("still typing")
        assert not user.app.main.transcript.following
        session, logged = user.chat.stored.id, user.chat.stored.entries()
        await user.press("ctrl+q")
    async with start(resume=session, compress=NO_AUTO | {"timeout": 0.2}) as user:
        assert user.chat.stored.entries()[: len(logged)] == logged
        await user.until(lambda: user.draft == "still typing")
        await user.press("ctrl+c")
        await user.send("/compress")
        await user.until(lambda: len(summaries(mock)) == 2 and summaries(mock)[1].hung_up)
        await user.sees("Compression failed")


@pytest.mark.parametrize("status", [200, 400])
async def test_nothing_typed_during_a_summary_is_lost(start, mock, status):
    hold = threading.Event()
    mock.flavour, mock.script = "llama.cpp", scripted(SUMMARY)
    async with start(compress=NO_AUTO) as user:
        await fill(user)
        mock.script = scripted(Answer(SUMMARY.text, status=status, hold=hold), Answer("Fine."))
        await user.send("/compress")
        await user.until(lambda: summaries(mock))
        await user.type("one\rtwo\ra draft")
        await user.sees("Steering two")
        hold.set()
        await user.chat.idle()
        sent = [seen.messages[-1].text for seen in mock.requests if seen.purpose == "chat"]
        assert [text[-3:] for text in sent[4:]] == ["one", "two"]
        assert user.draft == "a draft"


async def test_the_meter_shows_an_open_breaker_until_a_summary_succeeds(start, mock):
    mock.script = scripted(Answer("down", status=400), Answer(WORDS * 25))
    async with start(compress={"trigger": 0.4}) as user:
        while not user.app.main.meter.reading.breaker_open:
            assert len(mock.requests) < 40
            await user.ask("go on")
        await user.sees("▲ breaker open")
        mock.script = scripted(SUMMARY)
        await user.send("/compress")
        await user.no_longer_sees("▲ breaker open")


async def test_the_plan_and_the_title_are_shown_as_they_are(start, mock):
    plan = "- [x] read [/] it\n- [ ] fix [x=1,y=2] \x1b[2J"
    answers = iter([Answer(calls=[("update_plan", {"plan": plan})]), Answer("Fine.")])
    mock.script = lambda seen: next(answers)
    async with start() as user:
        await user.ask("title [b [/]")
        await user.sees("\n - [x] read [/] it", "fix [x=1,y=2] ␛[2J", " title [b [/] ─")
        await user.press("ctrl+t")
        await user.no_longer_sees("\n - [x] read")


async def test_no_timer_runs_once_a_turn_is_over(start):
    async with start() as user:
        await user.ask("hello")

        def running():
            timers = [t for node in user.app.main.walk_children() for t in node._timers]
            return [t for t in timers if t._task and not t._task.done() and t._active.is_set()]

        await user.until(lambda: not running())


@pytest.mark.parametrize("answer", [Answer(delay=60), Answer("words " * 5000, drip=0.02)])
async def test_a_stopped_turn_says_so_once(start, mock, answer):
    mock.script = lambda seen: answer
    async with start() as user:
        await user.send("go")
        await user.until(lambda: mock.requests and (answer.delay or "words" in user.screen))
        await user.press("escape")
        await user.sees("Enter send", "■ Stopped")
        assert user.screen.count("Stopped") == 1


async def test_a_message_held_for_a_summary_is_not_said_to_wait_for_the_model(start, mock):
    mock.flavour, mock.script = "llama.cpp", scripted(Answer(hold=threading.Event()))
    async with start(compress=NO_AUTO) as user:
        await fill(user)
        await user.send("/compress")
        await user.until(lambda: summaries(mock))
        await user.send("one")
        await user.sees("Queued one", "Waiting to send")
        assert "edit the queued" not in user.screen
        await user.send("two")
        await user.sees("edit the queued")


async def test_enter_steers_the_turn_and_tab_waits_for_its_end(start, mock):
    hold = threading.Event()
    answers = iter([Answer(calls=[("list_files", {})], hold=hold)])
    mock.script = lambda seen: next(answers, Answer("Fine."))
    async with start() as user:
        await user.send("first")
        await user.sees("Enter steer · Tab queue for after")
        await user.until(lambda: mock.requests)
        await user.type("afterwards\tright now\r")
        await user.sees("Queued afterwards", "Steering right now")
        hold.set()
        await user.chat.idle()
        assert [r.messages[-1].text[-9:] for r in mock.requests] == [
            "first",
            "right now",
            "fterwards",
        ]
        await user.sees("Enter send")
        await user.type("idle\t")
        assert user.draft == "idle"


@pytest.mark.parametrize(
    ("last", "stays"), [("- [x] Fix", False), ("- [ ] Fix", True), ("- Fix", True)]
)
async def test_a_finished_plan_leaves_the_screen(start, mock, last, stays):
    plans = ["- [ ] Read\n- [ ] Fix", f"# Steps\n- [x] Read\n  - a note\n{last}"]
    answers = iter(Answer(calls=[("update_plan", {"plan": plan})]) for plan in plans)
    mock.script = lambda seen: next(answers, Answer("Fine."))
    async with start() as user:
        await user.ask("go")
        await user.sees("Fine.")
        await user.until(lambda: ("Ctrl+T" in user.screen) is stays)


@pytest.mark.parametrize(("typed", "runs"), [("also check\r", False), ("y\r", True), ("y", True)])
async def test_the_first_letter_of_a_message_answers_no_approval(start, mock, folder, typed, runs):
    answers = iter([Answer(calls=[("shell", {"command": "touch ran"})])])
    mock.script = lambda seen: next(answers, Answer("Fine."))
    async with start() as user:
        await user.send("go")
        await user.sees("Enter confirm")
        await user.type(typed)
        await user.sees("Fine.")
        assert (folder / "ran").exists() is runs
        assert mock.requests[1].messages[-1].text.endswith("also check") is not runs
