"""Rendering may style an answer, but never changes what it says."""

import random
import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxchat.ui.transcript.layout import lay_out
from ctxchat.ui.transcript.markdown.document import Document
from ctxchat.ui.transcript.markdown.maths import as_unicode


def lines(text, width=2000):
    return [line for piece in Document(text).pieces for line in lay_out(piece, width)]


def shown(text, width=2000):
    return "\n".join(line.text[2:].rstrip() for line in lines(text, width))


def styled(text, style):
    return [s.text for line in lines(text) for s in line.spans if style in s.style.split()]


AS_WRITTEN = r"""
So 2*3*4 is 24.
a*b + c*d, (a+b)*(c+d)*(e+f) and m[i]*m[j]*2
2**3**2, x**2 + y**2 and base**exp + base**exp
3 * 4 * 5, α*β*γ, 1920*1080*3 and 长*宽*高
|x|*|y|*|z|, 5%*2%*3 and "a"*n + "b"*"c"*m
__FILE__, __proto__ and ¯\_(ツ)_/¯
f(*args, **kwargs), g(*a,**b) and h(**a,**b)
Pass *args and then x*y
char *name, int* size
SELECT count(*), count(*) FROM t
Match *.py, *.tar.* and src/**/*.ts, or **/node_modules/** and **/*.js
*/5 * * * * and /*note*/ and .*foo.* and test_*_a_*
Card 4111 **** **** 1234 and f***ing s***t
Edit __init__.py, call obj.__len__() and check __name__ == "__main__"
snake_case_name, _private, MAX__SIZE__X and /_next_/static
See https://a.example/_b_/*c*/d__e__f?x=1&copy=2&amp;y
C:\Users\me\.config\_old\*.txt and \\server\share\[1]
%APPDATA%\_cache and dir\*.txt and .\_build\$x
The regex \d+\.\d+ or ^\[\w+\]$ or a\|b or s/\(a\)\(b\)/\2/
Quote it as \" or \\ or \n or \t or \!
Use List<String>, <std::vector>, <xs:element>, <me@a.example> and <br> or <T extends U>
Write &amp; for an ampersand, and &lt; or &#60; too
handlers[name](event), m[0](1.5) and [a, b](x)
It costs $5 and $10, or $5-$10, $5/$6, US$7 and 8$ or 9$.
From $1,000 to $2,000 (about $1.5k), so $5 + $6 = $11
价格是$5，折后4$。
Set $HOME/$USER, $PATH:$HOME, ${a}${b}, $(pwd)/$(date), $1$2 and "$a" or "$"
echo $$ and kill $$ or $foo$bar or $x.$y or $a_b$c
Prices go from $ to $$ to $$$ to $$$$
About ~5 to ~10, in ~/a and ~/b
>= 5 is enough
>90% of them
>>> print(1)
""".strip().split("\n")


@pytest.mark.parametrize(
    "text",
    [*AS_WRITTEN, "100\n- 30\n+ 5\n=\n75", "x\n=\ny", "ls \\\n-l", "1. a\n1. b\n5. c", "007) d"],
)
def test_text_that_only_looks_like_markup_is_unchanged(text):
    assert shown(text) == text
    assert not styled(text, "bold") + styled(text, "italic") + styled(text, "maths")


@pytest.mark.parametrize(
    ("text", "bold"),
    [
        ("**注意：**先备份", ["注意："]),
        ("这是**「重点」**内容，和**粗体**。", ["「重点」", "粗体"]),
        ("**テスト。**です", ["テスト。"]),
        ("**스크립트(script)**는 쉽다", ["스크립트(script)"]),
        ("**注意：**API 会变", ["注意："]),
        ("约**50%**的人", ["50%"]),
        ("第**3**章", ["3"]),
        ("**Note:**text", ["Note:"]),
        ("**S**ingle, **a**/**b**, (**c**), **d**'s", ["S", "a", "b", "c", "d"]),
        ("**.env**, **/usr/bin**, **src/** and **$5**", [".env", "/usr/bin", "src/", "$5"]),
        ("**2*3*4** and **f(x)**: **int**", ["2*3*4", "f(x)", "int"]),
        ("__two words__ and **__init__**", ["two words", "__init__"]),
        ("Done.**Next** and **_both_** and _**too**_", ["Next", "both", "too"]),
    ],
)
def test_emphasis_that_is_meant_still_works(text, bold):
    assert styled(text, "bold") == bold
    assert "**" not in shown(text)


def test_escapes_that_are_meant_still_work():
    text = r"\*a\* my\_name \$5 \[1\] \`b\`" + "\n\\- c\n2\\. d"
    assert shown(text) == "*a* my_name $5 [1] `b`\n- c\n2. d"


def test_a_title_and_all_of_a_fence_s_label_are_shown():
    assert shown('[a](b.html "Read me")') == 'a (b.html "Read me")'
    assert shown('```py title="a.py"\nx\n```', 40).split()[:3] == ["py", 'title="a.py"', "copy"]


@pytest.mark.parametrize(
    ("row", "cells"),
    [
        ("| `a | b` | or |", ["a | b", "or"]),
        (r"| `a \| b` | or \| |", ["a | b", "or |"]),
        (r"| $|x|$ | $\|v\|$ |", ["|x|", "‖v‖"]),
        ("| one | two | three | four |", ["one", "two | three | four"]),
        ("| $5 | $6 |", ["$5", "$6"]),
        ("| 2*3*4 | `<br>` <br> |", ["2*3*4", "<br> <br>"]),
    ],
)
def test_table_cells_keep_all_their_text(row, cells):
    last = shown(f"|a|b|\n|-|-|\n{row}").split("\n")[-1]
    assert [cell.strip() for cell in last.split("│")] == cells


def test_a_cell_can_break_its_line():
    assert shown("|a|b|\n|-|-|\n|x<br>y|z|").split("\n")[2:] == ["x │ z", "y │"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"Take $a\,b$, \(x_1^2\), $$E = mc^2$$ or \[ y \]", "Take a b, x₁², E = mc² or y"),
        ("\\[\nf = a\n+ b\n\\]", "f = a + b"),
        ("$$\ny\n=\nmx\n$$", "y = mx"),
        ("So $$\na\n- b\n$$ holds", "So a - b holds"),
        ("1. Sum:\n   \\[\n   a\n\n   * b\n   \\]\n2. End", "1. Sum:\n   a * b\n2. End"),
        ("> $$\n> a\n> - b\n> $$", "▎ a - b"),
        (r"For $5 the $n$th of $ x + 1 $ is $a*b*c$", "For $5 the nth of x + 1 is a*b*c"),
        (r"其中$\alpha$是**$\beta$**", "其中α是β"),
        (r"$\weird{a_1}\,*b*$ stays", r"$\weird{a_1}\,*b*$ stays"),
        ("$$\n\\weird a \\\\\n- b\n$$", "$$\n\\weird a \\\\\n- b\n$$"),
        ("\\[\nnever closed\n\n# Next", "\\[\nnever closed\n\nNext"),
    ],
)
def test_formulas_in_each_delimiter(text, expected):
    assert shown(text) == expected


@pytest.mark.parametrize(
    ("latex", "expected"),
    [
        (r"\frac{a+b}{c} = \frac{1}{2a}", "(a+b)/c = 1/(2a)"),
        (r"\frac{1}{2}x + a \div \frac{b}{c} + \frac12^2", "(1/2)x + a ÷ (b/c) + (1/2)²"),
        (r"\frac{\frac{a}{b}}{\frac{c}{d}}", "(a/b)/(c/d)"),
        (r"2\frac{1}{2}", "2 1/2"),
        (r"\frac{P(A \cap B)}{P(B)} + \frac{1}{n(n+1)}", "P(A ∩ B)/P(B) + 1/(n(n+1))"),
        (r"\frac{n!}{k!(n-k)!} = \binom{n}{k}", "n!/(k!(n-k)!) = C(n, k)"),
        (r"\frac{-b \pm \sqrt{b^2-4ac}}{2a}", "(-b ± √(b²-4ac))/(2a)"),
        (r"\sqrt{2}x + \sqrt[3]{8} + \frac{1}{\sqrt2}", "(√2)x + ∛8 + 1/√2"),
        (r"\sum_{i=1}^{n} x_i \le e^{i\pi}", "∑ᵢ₌₁ⁿ xᵢ ≤ e^(iπ)"),
        (r"\lim_{x \to 0} \frac{\sin x}{x}", "lim_(x → 0) ((sin x)/x)"),
        (r"x_b y + x_by + e^{x^2} + 90^\circ", "x_b y + x_(b)y + e^(x²) + 90°"),
        (r"\left(\frac{1}{2}\right)^2 \approx 25\% \text{ of } \$4", "(1/2)² ≈ 25% of $4"),
        (r"\hat{x} \not\in \mathbb{R}, {1, 2}, 1{,}000, 5% x", "x̂ ∉ ℝ, {1, 2}, 1,000, 5% x"),
        (r"\begin{aligned} a &= b \\ &= c \end{aligned}", "a = b\n= c"),
        (r"\begin{bmatrix} 1 & 2 \\ 3 & 4 \end{bmatrix}", "[1, 2; 3, 4]"),
        *((latex, None) for latex in ["x^10", "my_name", r"\overline{AB}", "{a", "a}", "a & b"]),
        *((latex, None) for latex in [r"a \over b", r"\frac{a}", r"\cancel{2}", "{" * 5000]),
    ],
)
def test_a_formula_is_converted_only_if_that_says_the_same(latex, expected):
    assert as_unicode(latex) == expected


def letters(text):
    return [c for c in unicodedata.normalize("NFKD", text) if c.isalnum()]


def is_within(part, whole):
    rest = iter(whole)
    return all(character in rest for character in part)


# Names of LaTeX commands, the x of a ticked task and `<br>` in a table are markup, so the pieces
# here cannot spell them.
FRAGMENTS = [
    *"\n\n\n  \t|*_`~[]()<>!#&$^{}-+=:;\"'./",
    *("q", "W", "z9", "7", "字", "é", "**", "__", "$$", "\\(", "\\)", "\\[", "\\]", "\\,", "\\\\ "),
    *("```", "~~~", "- ", "1. ", "23) ", "> ", "    ", "\n|-|-|\n", "\n---\n", "\n===\n", "&amp;"),
    *("[q](", "q.q)", ' "W")', "![", "<q:W>", "<!--", "-->", "[q]: ", "http://q.z", "&#65;"),
]


@settings(max_examples=1000, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=40).map("".join))
def test_rendering_loses_no_letter_or_digit(text):
    rendered = letters(shown(text))
    assert is_within(sorted(letters(text)), sorted(rendered))
    if "|" not in text:  # A table that wraps is read across its columns.
        assert is_within(letters(text), rendered)


def test_any_latex_keeps_its_letters_and_digits_in_order_or_is_left_alone():
    rng, converted = random.Random(1), 0
    parts = r"\frac \sqrt \text \left \right \hat \not \binom \alpha \sin \\ \, \begin{cases}"
    parts = [f"{part} " for part in parts.split()] + [r"\end{cases}", "{a}", "{b+2}", "{}"]
    for _ in range(5000):
        latex = "".join(rng.choices([*parts, *"{}^_()[]&. xy12"], k=rng.randint(1, 8)))
        if text := as_unicode(latex):
            converted += 1
            assert is_within(letters(re.sub(r"\\[a-z]+(\{cases\})?", "", latex)), letters(text))
    assert converted > 500
