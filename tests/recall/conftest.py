import pytest

from ctxchat.core import entries as e
from ctxchat.core.context.recall.searcher import Searcher

CHORES = ["tidy the garage", "water the ferns", "oil the hinges", "sweep the porch", "fold sheets"]


@pytest.fixture
def searcher(store, session):
    """It goes by words alone."""
    return Searcher(store, session, "")


@pytest.fixture
def chatter(session):
    """Adds turns about nothing that a test asks for."""

    def chatter(turns=15):
        for turn in range(turns):
            chore = CHORES[turn % len(CHORES)]
            session.append(e.UserMessage(f"Thanks, what is a good way to {chore}? Go on."))
            session.append(e.AssistantMessage(f"Take your time to {chore}. 好的，我们继续。{turn}"))

    return chatter
