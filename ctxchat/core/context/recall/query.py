"""Turns a message into the terms to search for. Its lists of words are model-written."""

import re
from collections.abc import Iterator
from itertools import pairwise

from ctxchat.core.messages import Value
from ctxchat.core.store.search.words import UNSPACED, narrow
from ctxchat.core.text import both_ends

MOST_TERMS = 24
READ_AT_EACH_END = 600  # a long message is mostly a paste, with the question before or after it


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Grammar, courtesy, and the words for asking about the past. They are never searched for.
_EMPTY = _words(
    """
    a about above after again against ago ah all almost already also although always am among an
    and another any anyone anything anyway are aren around as at be because been before being
    below between both but by can cannot cheers continue cool could couldn d did didn do does doesn
    doing don done down during each earlier either else etc even ever every exactly few for from
    further go goes going good got great had hadn has hasn have haven having he hello her here hers
    herself hey hi him himself his hmm how however i if in into is isn it its itself just kind kinds
    let likely ll lol m many may maybe me mention mentioned mentions might mine more most much must
    my myself nah nice no nope nor not now of off oh ok okay on once only onto or other others our
    ours ourselves out over own per perhaps please pls previously proceed quite rather re really
    remember remind s said same say says shall she should shouldn since so some someone something
    sorry still such sure t tell than thank thanks that the their theirs them themselves then there
    these they thing things this those though through thx to told too under until up upon us ve very
    via was wasn we well were weren what whatever when where whether which while who whom whose why
    will with within without would wouldn yeah yep yes yet you your yours yourself
    """
)

# Everyday words. They help to rank passages, but a match on them alone shows no relevance.
_COMMON = _words(
    """
    able actually add ahead answer ask away back bad based begin best better big bit bring call
    called carry case change check come correct current currently day days describe detail details
    different easy end enough example explain far fast feel find fine finish first fix follow full
    get gets getting give given guess happen happened happens hard help high idea important keep
    know large last later learn least leave less like line list little long look looks lot low made
    main make makes making mean means move name need needs new next number old one open part people
    perfect place point possible problem put question quick ready real reason recent recently right
    run see seem seems set short show simple small sort sound sounds start step stop take talk think
    time times today try turn two type understand use used uses using usually want way ways whole
    work working works write wrong year years
    时间 问题 方法 办法 情况 东西 事情 地方 今天 开始 结束 使用 进行 工作 觉得 认为 看看 试试 解释
    例子 意思 简单 重要 不错 发生 出现 导致 对应 最后 最好 下面 上面 一步 部分 方式 場合 説明 問題
    """
)

# Empty words in Chinese and Japanese, where they also mark the edges of other words.
_EMPTY_UNSPACED = """
    为什么 是不是 有没有 怎么样 告诉我 不好意思 没问题
    继续 谢谢 多谢 感谢 好的 你好 您好 什么 怎么 怎样 如何 多少 哪个 哪些 哪里 哪儿 我们 你们 他们
    她们 这个 那个 这些 那些 这样 那样 这里 那里 之前 以前 刚才 前面 当时 现在 然后 接着 还是 还有
    可以 可能 应该 需要 一下 一个 一些 已经 没有 不是 就是 但是 因为 所以 如果 或者 关于 记得 提到
    说过 请问 帮我 知道 明白 来着 到底 时候 麻烦 多久 多大 多长 哪次 哪张 哪种 哪一 哪天 几个
    的 了 吗 呢 吧 啊 呀 嗯 哦 是 在 和 我 你 您 他 她 它 这 那 哪 把 被 也 都 就 很 又 谁 啥
    続けて 続き お願い 教えて 了解 何 私 僕
""".split()  # noqa: SIM905

_LETTER = f"[^\\W_{UNSPACED}]"
_TOKEN = re.compile(f"(?P<unspaced>[{UNSPACED}]+)|{_LETTER}+(?:[-_./:@\\\\]+{_LETTER}+)*")
_WORD = re.compile(f"{_LETTER}+")
_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z])")
_NAME = re.compile(f"(?<=[a-z,] )[A-Z]|(?<=[{UNSPACED}])[A-Za-z]|[A-Za-z]+[0-9]")
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ing|ions?|ies|ied|e[ds]?|s|y)$")
_PARTICLE = re.compile("(?<=[a-z]{3})(out|up|back|off|down|over)$")
_HIRAGANA = "[\u3041-\u3096]+"
_UNSPACED_EDGE = re.compile("|".join([*sorted(_EMPTY_UNSPACED, key=len, reverse=True), _HIRAGANA]))
_KATAKANA_OR_OTHER = re.compile("[\u30a1-\u30fc]+|[^\u30a1-\u30fc]+")


class Term(Value, frozen=True):
    """A word, identifier or pair of characters to search for."""

    text: str
    weight: float = 1.0
    telling: bool = True  # finding it is a sign that a passage is relevant
    is_name: bool = False  # a proper noun, an identifier or a path
    is_pair: bool = False  # two characters of an unspaced script, which may or may not be a word

    @property
    def spellings(self) -> list[str]:
        """The forms to search for: "timeout" is also looked up as "time out"."""
        return list(dict.fromkeys([self.text, _PARTICLE.sub(r" \1", self.text)]))

    @property
    def pattern(self) -> re.Pattern[str]:
        """Roughly what the index matches, to place it within text in lower case."""
        return re.compile("|".join(re.escape(_ENDING.sub("", one)) for one in self.spellings))


def terms(message: str) -> list[Term]:
    found: dict[str, Term] = {}
    for token in _TOKEN.finditer(narrow(both_ends(message, READ_AT_EACH_END))):
        for term in _unspaced(token[0]) if token["unspaced"] else _spaced(token):
            found.setdefault(term.text, term)
    kept = [term for term in found.values() if term.telling or len(found) <= MOST_TERMS]
    half = MOST_TERMS // 2
    return kept if len(kept) <= MOST_TERMS else kept[:half] + kept[-half:]


def keywords(text: str) -> list[str]:
    """The words of substance in a text, in lower case."""
    return [term.text for term in terms(text)]


def has_meaning(message: str) -> bool:
    """Whether a model could make something of it, unlike of "go on" or a ticket's number."""
    return any(term.telling and term.text.isalpha() for term in terms(message))


def _spaced(match: re.Match[str]) -> Iterator[Term]:
    """A word; or a path, identifier or number, whole and by its parts."""
    token = match[0]
    is_name = bool(_NAME.match(match.string, match.start()))
    parts = [part.lower() for word in _WORD.findall(token) for part in _HUMP.split(word)]
    if len(parts) > 1:
        yield Term(token.lower(), is_name=True)
    for part in parts:
        is_scrap = len(parts) > 1 and part.isdigit() and len(part) < 3
        if part not in _EMPTY and not is_scrap:
            forms = (part, part.removesuffix("s"), part.removesuffix("ed"))
            telling = _COMMON.isdisjoint(forms) and len(part) > 1
            yield Term(part, (1.0 if telling else 0.7) / len(parts) ** 0.5, telling, is_name)


def _unspaced(run: str) -> Iterator[Term]:
    """Overlapping pairs of characters stand in for words, whose edges are unknown."""
    stretches = list(filter(None, _UNSPACED_EDGE.split(run)))
    is_alone = len(stretches) == 1 and "的" in run  # as in "my dog", where one character is a noun
    for stretch in stretches:
        for word in _KATAKANA_OR_OTHER.findall(stretch):
            if len(word) == 1 or "\u30a1" <= word[0] <= "\u30fc":
                yield Term(word, telling=len(word) > 1 or is_alone)
            else:
                pairs = map("".join, pairwise(word))
                yield from (Term(pair, 0.7, pair not in _COMMON, is_pair=True) for pair in pairs)
