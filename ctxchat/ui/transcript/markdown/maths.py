"""A LaTeX formula as one line of Unicode, where that says the same.

pylatexenc supplies the symbols, accents and alphabets. Its own conversion is not used for the
structure, because it writes `\\frac{a+b}{c}` as `a+b/c` and drops commands that it does not know.
"""

import re
import unicodedata
from functools import cache, lru_cache

from pylatexenc.latex2text import LatexNodes2Text, get_default_latex_context_db

_TOKEN = re.compile(r"\\(?:begin|end)\{\w+\*?\}|\\[A-Za-z]+|\\.|\s+|.", re.DOTALL)
_DEEPEST = 20  # groups within groups

_FUNCTIONS = "Pr arg cot csc deg det dim gcd ker lg ln mod sec"
_SYMBOLS = {  # what pylatexenc lacks, or gives in another form
    **dict(zip(["neg", "ne", "implies", "iff", "land", "lor", "gets"], "¬≠⇒⇔∧∨←", strict=True)),
    **dict(zip(["lt", "gt", "bot", "triangle", "degree", "colon"], "<>⊥△°:", strict=True)),
    **dict(zip(["|", "prime", "mid", "checkmark", "backslash"], "‖′∣✓\\", strict=True)),
    **dict.fromkeys(["vert", "lvert", "rvert"], "|"),
    **dict.fromkeys([",", ";", ":", " ", "quad", "qquad"], " "),
    **dict.fromkeys(["!", "displaystyle", "textstyle", "limits", "nonumber"], ""),
    **{character: character for character in "%$&#_{}"},
    **{name: name for name in _FUNCTIONS.split()},
    "bmod": "mod",
}
_SIZES = re.compile(r"left|right|middle|[bB]igg?[lrm]?")
_TEXT = {"text", "textrm", "textbf", "textit", "texttt", "mbox"}
_FONTS = {"mathrm", "mathit", "mathsf", "mathtt", "operatorname", "boxed"}
_ALPHABETS = {"mathbb", "mathcal", "mathbf", "mathfrak"}
_ACCENTS = {"hat", "bar", "vec", "dot", "ddot", "tilde"}
_ALIASES = {"overline": "bar", "widehat": "hat", "widetilde": "tilde", "boldsymbol": "mathbf"}
_LINES = {"aligned", "align", "gathered", "gather", "equation", "split", "cases"}
_MATRICES = {"pmatrix": "()", "bmatrix": "[]", "vmatrix": "||"}

_RELATIONS = "=≠≈≡∼≅∝<>≤≥≪≫∈∉⊂⊆⊃⊇→←↦⇒⇔⟹∣"
_OPERATORS = "×·÷∩∪∖∧∨⊕⊗"
_LOOSE = _RELATIONS + "+-−±×·,;:\n"  # A fraction beside one of these needs no brackets.
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁼⁽⁾ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻᴬᴮᴰᴱᴳᴴᴵᴶᴷᴸᴹᴺᴼᴾᴿᵀᵁⱽᵂ"
_LOWERED = "₀₁₂₃₄₅₆₇₈₉₊₋₌₍₎ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ"
_SCRIPTS = {
    mark: {unicodedata.normalize("NFKC", small).replace("−", "-"): small for small in forms}
    for mark, forms in (("^", _RAISED), ("_", _LOWERED))
}
# In the two patterns after this one, a NUL stands for anything in brackets.
_BRACKETED = re.compile(r"\([^()]*\)")
_FACTOR = re.compile(rf"(?:√?\d[\d.,]*|[d∂Δ√]?[^\W\d]|[PCfg√]?\0)[{_RAISED}{_LOWERED}!′]*")
_PRODUCT = re.compile(r"-?[\w.,!′∂√$\0]+")


class _UnfaithfulError(Exception):
    """One line of Unicode could not say the same as the formula."""


class _Quotient(str):
    """A fraction, which needs brackets beside a factor."""


class _Root(str):
    """A root, which needs brackets before a factor."""


@lru_cache(256)
def as_unicode(latex: str) -> str | None:
    """None if any part of the formula has no faithful form."""
    try:
        text = _Formula(latex).group(until="")
    except _UnfaithfulError:
        return None
    return "\n".join(" ".join(line.split()) for line in text.split("\n") if line.strip()) or None


class _Formula:
    """Reads the tokens of one formula from left to right."""

    def __init__(self, latex: str) -> None:
        self._tokens = _TOKEN.findall(latex)[::-1]
        self._depth = 0
        self._breaks = {r"\\": "\n"}  # what ends a row or a cell in the present environment

    def group(self, until: str) -> str:
        parts: list[str] = []
        while (token := self._take()) != until:
            if token in ("^", "_"):
                self._attach_script(token, parts)
            else:
                parts.append(self._item(token))
        return _joined(parts)

    def _take(self) -> str:
        return self._tokens.pop() if self._tokens else ""

    def _next(self) -> str:
        """The next token that is not a space, which stays to be taken."""
        return next((token for token in reversed(self._tokens) if not token.isspace()), "")

    def _take_next(self) -> str:
        while (token := self._take()).isspace():
            pass
        return token

    def _argument(self) -> str:
        return self._item(self._take_next(), is_argument=True).strip()

    def _item(self, token: str, is_argument: bool = False) -> str:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise _UnfaithfulError
        if token in self._breaks:
            text = self._breaks[token]
        elif token in ("", "}", "&", "$", "^", "_", "\\"):
            raise _UnfaithfulError
        elif token == "{":
            text = self.group(until="}")
            text = text if is_argument else self._bare_group(text)
        elif token.startswith(r"\begin{"):
            text = self._environment(token[7:-1])
        elif token.startswith("\\"):
            text = self._command(_ALIASES.get(token[1:], token[1:]))
        else:
            text = " " if token.isspace() or token == "~" else token
        self._depth -= 1
        return text

    def _bare_group(self, text: str) -> str:
        if "," in text.strip(" ,"):  # The author meant a set, and forgot to escape its braces.
            return f"{{{text}}}"
        return _enclosed(text, _FACTOR) if text and self._next() in ("^", "_") else text

    def _attach_script(self, mark: str, parts: list[str]) -> None:
        is_braced = self._next() == "{"
        script = self._argument()
        following = self._tokens[-1] if self._tokens else ""
        before = "".join(parts[-2:])
        # LaTeX would read `x^10` and `my_name` in a way that their author did not mean.
        splits_a_word = following.isalpha() and len(before) > 1 and before.isalpha()
        splits_a_number = script.isdigit() and following.isdigit()
        if not is_braced and (splits_a_word or splits_a_number):
            raise _UnfaithfulError
        while parts and parts[-1] == " ":
            parts.pop()
        if parts and isinstance(parts[-1], _Quotient | _Root):
            parts[-1] = f"({parts[-1]})"
        small, packed = _SCRIPTS[mark], re.sub(r" *([-+=]) *", r"\1", script)
        if mark == "^" and script in ("∘", "°", "′", "†"):
            parts.append(script.replace("∘", "°"))
        elif all(character in small for character in packed):
            parts.append("".join(small[character] for character in packed))
        elif len(script) == 1 and not (following.isalnum() or following.startswith("\\")):
            parts.append(mark + script)
        else:
            parts.append(f"{mark}({script})")

    def _command(self, name: str) -> str:
        match name:
            case "frac" | "dfrac" | "tfrac" | "cfrac":
                above, below = self._argument(), self._argument()
                return _Quotient(f"{_enclosed(above, _PRODUCT)}/{_enclosed(below, _FACTOR)}")
            case "binom" | "dbinom" | "tbinom":
                return f"C({self._argument()}, {self._argument()})"
            case "sqrt":
                return self._root()
            case "pmod":
                return f" (mod {self._argument()})"
            case "not" if (negated := self._argument()) in "=∈⊂⊆≡":
                return f" {unicodedata.normalize('NFC', negated + chr(0x338))} "
            case _ if _SIZES.fullmatch(name):
                bracket = self._take_next()
                return "" if bracket == "." else self._item(bracket)
            case _ if name in _TEXT:
                return self._text()
            case _ if name in _FONTS:
                return self._argument()
            case _ if name in _ALPHABETS or name in _ACCENTS:
                return _restyled(name, self._argument())
        return self._symbol(name)

    def _root(self) -> str:
        index = ""
        if self._next() == "[":
            self._take_next()
            index = self.group(until="]").strip()
        if not all(character in _SCRIPTS["^"] for character in index):
            raise _UnfaithfulError
        raised = "".join(_SCRIPTS["^"][character] for character in index)
        sign = {"³": "∛", "⁴": "∜"}.get(raised, f" {raised}√" if raised else "√")
        radicand = self._argument()
        is_plain = radicand.isdecimal() or len(radicand) == 1
        return _Root(sign + (radicand if is_plain else f"({radicand})"))

    def _text(self) -> str:
        if self._take_next() != "{":
            raise _UnfaithfulError
        parts = []
        while (token := self._take()) != "}":
            if token in ("", "{", "$"):
                raise _UnfaithfulError
            parts.append(self._symbol(token[1:]) if token.startswith("\\") else token)
        return " ".join("".join(parts).split("\n"))

    def _symbol(self, name: str) -> str:
        if (symbol := _symbols().get(name)) is None:
            raise _UnfaithfulError
        if len(symbol) == 1 and symbol in _RELATIONS + _OPERATORS:
            return f" {symbol} "
        if len(symbol) > 1:  # It is the name of a function, such as `sin`.
            return f" {symbol}" + ("" if self._next() in ("(", "^", "_", r"\left") else " ")
        if (
            (symbol.isalpha() or symbol in "¬∂∇")
            and self._next().isalpha()
            and self._tokens[-1].isspace()
        ):
            self._take()  # This space only ended the command's name.
        return symbol

    def _environment(self, name: str) -> str:
        kind, outer = name.removesuffix("*"), self._breaks
        if kind in _MATRICES:
            self._breaks = {r"\\": ";\t", "&": ",\t"}
        elif kind == "cases":
            self._breaks = {r"\\": ";\t", "&": " "}
        elif kind in _LINES:
            self._breaks = {r"\\": "\n", "&": " "}
        else:
            raise _UnfaithfulError
        text = re.sub(r" *([,;])\t *", r"\1 ", self.group(until=rf"\end{{{name}}}")).strip(" ;")
        self._breaks = outer
        brackets = _MATRICES.get(kind, "{}" if kind == "cases" else "")
        return brackets[:1] + text + brackets[1:]


def _joined(parts: list[str]) -> str:
    """Brackets go round a fraction or a root that its neighbours would otherwise join."""
    text = ""
    for index, part in enumerate(parts):
        if isinstance(part, _Quotient | _Root):
            before = text.rstrip(" ")[-1:]
            after = "".join(parts[index + 1 : index + 4]).lstrip(" ")[:1]
            is_open_after = after not in _LOOSE + ".)]}"
            if isinstance(part, _Root):
                part = f"({part})" if is_open_after and not part.endswith(")") else part
            elif before.isdecimal() and not is_open_after and part.replace("/", "").isdecimal():
                part = f" {part}"  # It is a mixed number, such as two and a half.
            elif is_open_after or before not in _LOOSE + "([{":
                part = f"({part})"
        text += part.lstrip(" ") if text.endswith(("(", " ")) else part
    return text


def _enclosed(text: str, simple: re.Pattern[str]) -> str:
    """The text in brackets, unless it is of a form that needs none."""
    outline, count = text, 1
    while count:
        outline, count = _BRACKETED.subn("\0", outline)
    return text if simple.fullmatch(outline) else f"({text})"


@lru_cache(256)
def _restyled(command: str, text: str) -> str:
    """Letters in another alphabet, or one letter with an accent."""
    if not text.isalnum() or (command in _ACCENTS and len(text) > 1):
        raise _UnfaithfulError
    return str(LatexNodes2Text().latex_to_text(rf"\{command}{{{text}}}"))


@cache
def _symbols() -> dict[str, str]:
    """The commands that stand for one character or for their own name."""
    known = {
        spec.macroname: text
        for spec in get_default_latex_context_db().iter_macro_specs()
        if isinstance(text := spec.simplify_repl, str)
        and (text == spec.macroname or (len(text) == 1 and not text.isascii()))
    }
    return known | _SYMBOLS
