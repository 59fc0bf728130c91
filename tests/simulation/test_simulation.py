"""SIMULATION_STEPS=100000 runs it for longer, and SIMULATION_SEED on other paths."""

import os
import re

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.errors import Flaky
from hypothesis.stateful import run_state_machine_as_test

from ctxchat.core.budget import gate
from ctxchat.core.context import segments
from ctxchat.core.context.view import View
from ctxchat.core.engine import undo
from ctxchat.core.engine.tool_runner import ToolRunner
from ctxchat.core.entries import Dropped
from ctxchat.core.user_input import InputPart
from tests.simulation.world import World

STEPS_A_RUN = 50


def simulate(steps):
    """Returns the steps taken. Timing plays a part, so a failure may not replay."""
    World.steps_taken, round_ = 0, int(os.environ.get("SIMULATION_SEED", "0")) * 10**6
    options = settings(
        max_examples=4,
        stateful_step_count=STEPS_A_RUN,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    while World.steps_taken < steps:
        round_ += 1
        World.first_failure = None
        try:
            run_state_machine_as_test(seed(round_)(lambda: World()), settings=options)
        except Flaky as error:
            raise World.first_failure or error from None
    return World.steps_taken


@pytest.mark.timeout(0)
def test_the_promises_hold():
    steps = int(os.environ.get("SIMULATION_STEPS", "400"))
    assert simulate(steps) >= steps


def failure_of_the_simulation():
    with pytest.raises((AssertionError, ExceptionGroup)) as caught:
        simulate(3000)
    return repr(caught.value)


def test_it_notices_a_broken_gate(monkeypatch):
    monkeypatch.setattr(gate, "fits", lambda *_: True)
    assert "overflow" in failure_of_the_simulation()


def test_it_notices_broken_pairing(monkeypatch):
    render = segments.Renderer.render
    monkeypatch.setattr(
        segments.Renderer,
        "render",
        lambda *arguments: [p for p in render(*arguments) if not p.message.failed],
    )
    assert "pairing" in failure_of_the_simulation()


def test_it_notices_a_paste_that_is_taken_for_typing(monkeypatch):
    monkeypatch.setattr(InputPart, "is_typed", True)
    assert re.search("obeyed|SYSTEM|typed_", failure_of_the_simulation())


def test_it_notices_a_call_that_does_not_wait_for_steering(monkeypatch):
    monkeypatch.setattr(ToolRunner, "check_not_steered", lambda _: None)
    assert "unsteered" in failure_of_the_simulation()


def test_it_notices_an_undo_that_leaves_the_files(monkeypatch):
    monkeypatch.setattr(undo, "net_changes", lambda _: {})
    assert "did not restore" in failure_of_the_simulation()


def test_it_notices_a_drop_that_does_nothing(monkeypatch):
    then = View.then
    monkeypatch.setattr(
        View, "then", lambda view, entry: view if isinstance(entry, Dropped) else then(view, entry)
    )
    assert "dropped text" in failure_of_the_simulation()
