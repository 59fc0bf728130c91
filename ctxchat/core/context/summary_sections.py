"""A summary that accumulates: dated sections, and one statement of where the work stands.

The Markdown text is all that is stored. So the user can edit it freely, and any text without
these headings, such as a summary of format 1, is simply its first section.
"""

import re
from collections.abc import Sequence
from datetime import date

from ctxchat.core.messages import Value

STATUS_HEADING = "## Where the work stands"
_HEADING = re.compile(
    rf"^[^\S\n]*(?:## Messages #([0-9]{{1,12}})–#([0-9]{{1,12}}), (.*)|{STATUS_HEADING}[^\S\n]*)$",
    re.MULTILINE,
)
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


class Section(Value, frozen=True):
    """What a model noted of the messages from `first` to `last`. Those are 0 if not known."""

    text: str
    first: int = 0
    last: int = 0
    dates: str = ""

    @property
    def markdown(self) -> str:
        heading = f"## Messages #{self.first}–#{self.last}, {self.dates}\n" if self.last else ""
        return heading + self.text


class Summary(Value, frozen=True):
    """The sections, oldest first, and the only part that each compression rewrites."""

    sections: tuple[Section, ...] = ()
    status: str = ""

    @classmethod
    def parse(cls, markdown: str) -> "Summary":
        lead, *rest = _HEADING.split(markdown)
        sections, statuses = [Section(lead.strip())], []
        for first, last, dates, text in zip(*[iter(rest)] * 4, strict=True):
            if first is None:
                statuses.append(text.strip())
            else:
                sections.append(Section(text.strip(), int(first), int(last), dates.strip()))
        return cls(tuple(s for s in sections if s.text), "\n\n".join(filter(None, statuses)))

    @property
    def markdown(self) -> str:
        status = [f"{STATUS_HEADING}\n{self.status}"] if self.status else []
        return "\n\n".join([*(section.markdown for section in self.sections), *status])

    @property
    def covers_up_to(self) -> int:
        return max((section.last for section in self.sections), default=0)

    def with_merged(self, start: int, end: int, text: str) -> "Summary":
        """The summary with one section in place of those from `start` to before `end`."""
        run = self.sections[start:end]
        days = sorted(day for section in run for day in _DATE.findall(section.dates))
        last = max(section.last for section in run)
        merged = Section(text, run[0].first or 1, last, _from_to(days) or "undated")
        return Summary((*self.sections[:start], merged, *self.sections[end:]), self.status)


def dates_of(times: Sequence[float]) -> str:
    """When the messages were sent. Imported ones may not say, and then it is today's date."""
    known = [time for time in times if time]
    if not known:
        return f"noted {date.today()}"
    return _from_to([str(date.fromtimestamp(time)) for time in (min(known), max(known))])


def without_headings(text: str) -> str:
    """A model's text, with nothing in it that would read as the start of another section."""
    return _HEADING.sub("", text).strip()


def _from_to(days: Sequence[str]) -> str:
    return " to ".join(dict.fromkeys([*days[:1], *days[-1:]]))
