"""The two colour themes, and the look without colour.

Stylesheets use these variables, and Python code reads them from `app.theme_variables`:

    $user $assistant $tool                                   speakers
    $outcome-success $outcome-degraded $outcome-failed       compressions; see OUTCOME_SYMBOLS
    $part-system $part-tools ... $part-draft                 one for each part of the meter
    $muted $faint                                            quiet text; rules and empty tracks
    $code-background $code-keyword ... $link $match          the transcript's own

Every variable here is an opaque #rrggbb, so Rich can parse it as well as Textual.
"""

from functools import lru_cache

from rich.segment import Segment
from rich.style import Style
from textual.color import Color
from textual.filter import LineFilter
from textual.theme import Theme

from ctxchat.core.entries import Outcome

OUTCOME_SYMBOLS: dict[Outcome, str] = {"success": "✓", "degraded": "▲", "failed": "✗"}

_COLOURS = {  # name: (dark, light)
    "background": ("#15171c", "#fbfaf7"),
    "surface": ("#1e2129", "#f0eee8"),
    "panel": ("#272b35", "#e4e1d9"),
    "foreground": ("#d9dce3", "#25282e"),
    "muted": ("#8990a0", "#686d78"),
    "faint": ("#454b59", "#c3c1ba"),
    "user": ("#7fb0f5", "#2460c0"),
    "assistant": ("#6fd0b8", "#0b7a66"),
    "tool": ("#c0a2f0", "#7446c0"),
    "outcome-success": ("#86cf8a", "#22772e"),
    "outcome-degraded": ("#e8bc66", "#946000"),
    "outcome-failed": ("#f0808a", "#c02d3c"),
    "user-background": ("#202838", "#e8eef9"),
    "link": ("#7fb0f5", "#2460c0"),
    "match": ("#e8bc66", "#ffdf80"),
    "match-text": ("#15171c", "#25282e"),
    "selection": ("#35507d", "#bcd4fa"),
    "code-background": ("#1c1f26", "#f1efe9"),
    "code-inline": ("#e6b88a", "#9a4a10"),
    "code-keyword": ("#c0a2f0", "#7446c0"),
    "code-string": ("#9fd193", "#2a7230"),
    "code-number": ("#eba880", "#a84a10"),
    "code-function": ("#7fb0f5", "#2460c0"),
    "code-type": ("#6fcbd6", "#0a7080"),
    "part-system": ("#8990a0", "#7a808c"),
    "part-tools": ("#c0a2f0", "#8a5cd6"),
    "part-summary": ("#86cf8a", "#38964a"),
    "part-messages": ("#7fb0f5", "#3573d6"),
    "part-results": ("#eba880", "#d0702a"),
    "part-attachments": ("#ee9cc8", "#c8509a"),
    "part-recalled": ("#6fcbd6", "#1896a8"),
    "part-reasoning": ("#b5b98a", "#8a8f40"),
    "part-framing": ("#646b7b", "#a5a8b0"),
    "part-draft": ("#f0dc8c", "#c09a10"),
}
_BUILT_IN = ("background", "surface", "panel", "foreground")


def colours(dark: bool) -> dict[str, str]:
    return {name: pair[0 if dark else 1] for name, pair in _COLOURS.items()}


def _theme(name: str, dark: bool) -> Theme:
    colour = colours(dark)
    return Theme(
        name=name,
        dark=dark,
        primary=colour["user"],
        secondary=colour["tool"],
        accent=colour["assistant"],
        success=colour["outcome-success"],
        warning=colour["outcome-degraded"],
        error=colour["outcome-failed"],
        foreground=colour["foreground"],
        background=colour["background"],
        surface=colour["surface"],
        panel=colour["panel"],
        variables={key: value for key, value in colour.items() if key not in _BUILT_IN}
        | {
            "input-selection-background": colour["selection"],
            "screen-selection-background": colour["selection"],
            "scrollbar": colour["faint"],
            "scrollbar-hover": colour["muted"],
            "scrollbar-active": colour["user"],
        },
    )


DARK = _theme("dark", dark=True)
LIGHT = _theme("light", dark=False)


HIGHLIGHT = 0.13  # a background this far in brightness from the page is a cursor or a selection
_QUIET = {colours(dark)[name] for dark in (True, False) for name in ("muted", "faint")}


class Colourless(LineFilter):
    """For NO_COLOR: the terminal's own colours, with reverse and dim where colour had a meaning.

    Textual's filter would paint in greys instead, on a background of its own.
    """

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [
            Segment(text, style and _plain(style, background), control)
            for text, style, control in segments
        ]


@lru_cache(maxsize=1024)
def _plain(style: Style, background: Color) -> Style:
    plain = style.without_color
    ground = Color.from_rich_color(style.bgcolor) if style.bgcolor else background
    if abs(ground.brightness - background.brightness) > HIGHLIGHT:
        return plain + Style(reverse=True)
    if style.color and style.color.get_truecolor().hex in _QUIET:
        return plain + Style(dim=True)
    return plain
