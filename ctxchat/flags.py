"""The command line's grammar. It imports next to nothing, so that `--help` is instant."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from ctxchat import __version__
from ctxchat.core.errors import UsageError

_USAGE = """\
ctxchat [TEXT] [OPTIONS]      the app; like -p where input or output is piped
       ctxchat -p TEXT [OPTIONS]     one turn, or one /command, without the app
       ctxchat COMMAND ..."""

_EPILOG = """\
examples:
  ctxchat -m ollama/qwen3
  ctxchat "Why does @src/parser.py fail on empty input?"
  git diff | ctxchat "Review this change"
  ctxchat download

exit status: 0 done, 1 provider or storage error, 2 wrong usage or settings,
3 does not fit or /compress failed"""

_SETTING_FLAGS = (
    ("-m --model", "[PROVIDER/]NAME", "openai, anthropic, ollama, gemini, openrouter, local, ..."),
    ("--base-url", "URL", "that provider's address, or any Chat Completions server"),
    ("--context-window", "N", "the model's window, in tokens"),
    ("--max-output", "N", "the most tokens in a reply"),
    ("--temperature", "N", "how freely the model samples; 0 is the most predictable"),
)
SHELLS = ("bash", "zsh", "fish", "tcsh", "powershell")
PICK = ""  # what `--resume` holds when it is given no id


class _Parser(argparse.ArgumentParser):
    """Raises our own error where argparse would print its usage and exit."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The first word decides between a command and the text of a message."""
    flags_only = _Parser(prog="ctxchat", allow_abbrev=False, add_help=False)
    _add_chat_flags(flags_only)
    split = argv.index("--") if "--" in argv else len(argv)  # What follows is only ever text.
    args, words = flags_only.parse_known_args(argv[:split])
    if words and (command := _as_command(argv, words, args)):
        return command
    words += argv[split + 1 :]
    if words and args.prompt:
        flags_only.error("-p takes one argument; put the whole text in quotes")
    args.command = None
    args.text = " ".join(words) or args.prompt or ""
    return args


def _as_command(
    argv: Sequence[str], words: list[str], flags: argparse.Namespace
) -> argparse.Namespace | None:
    """`words` are what is left of `argv` without the chat's `flags`. None if they are text."""
    parser, commands = grammar()
    if {"-h", "--help"} & set(words) or words == ["help"]:
        (commands.get(words[0]) or parser).parse_args(["--help"])
    if words[0] in commands:
        if flags.prompt is not None:
            parser.error(f"-p does not go with {words[0]}; put the whole text in quotes")
        args, unknown = parser.parse_known_args(argv)
        _refuse_flags(unknown, commands[args.command])
        if unknown:
            commands[args.command].error("too many arguments; put text with spaces in quotes")
        return args
    _refuse_flags(words, parser)
    _refuse_misspelt_command(words, commands)
    return None


def grammar() -> tuple[_Parser, dict[str, _Parser]]:
    """The parser of all flags and commands, and each command's own."""
    parser = _Parser(
        prog="ctxchat",
        usage=_USAGE,
        description="A terminal chat client whose conversations never hit the context wall.",
        epilog=_EPILOG,
        formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, 2, 28, 88),
        allow_abbrev=False,
    )
    _add_chat_flags(parser)
    return parser, _add_commands(parser)


def overrides(args: argparse.Namespace) -> dict[str, object]:
    """The settings that the flags name, by dotted key."""
    chosen: dict[str, object] = {}
    for assignment in getattr(args, "set", ()):
        key, equals, value = assignment.partition("=")
        if not equals or not key.strip():
            raise UsageError("--set takes KEY=VALUE, such as --set compress.timeout=5.")
        chosen[key.strip()] = value
    keys = (names.partition("--")[2].replace("-", "_") for names, _, _ in _SETTING_FLAGS)
    return chosen | {key: getattr(args, key) for key in keys if hasattr(args, key)}


def _add_chat_flags(parser: _Parser) -> None:
    add = parser.add_argument
    add("--version", action="version", version=f"ctxchat {__version__}", help="show the version")
    add(
        "-p",
        dest="prompt",
        nargs="?",
        const="",
        metavar="TEXT",
        help="piped input is added; -p - takes it alone",
    )
    add("--json", action="store_true", help="like -p, but print one event a line")
    add("--schema", metavar="FILE", help="like -p, and the reply must fit this JSON Schema")
    add("-s", "--system", default="", metavar="TEXT", help="the session's system prompt")
    _add_setting_flags(parser)
    add(
        "--allow",
        action="append",
        default=[],
        metavar="TOOL",
        help="run it without asking; or a pattern, such as 'shell(git log *)'",
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("-c", "--continue", dest="latest", action="store_true", help="this folder's latest session")
    add("-r", "--resume", nargs="?", const=PICK, metavar="ID", help="that session, or pick one")
    add("--no-session", action="store_true", help="store nothing of this chat")


def _add_setting_flags(parser: _Parser) -> None:
    # With a default, `doctor` would overwrite what was given before it.
    for names, metavar, summary in _SETTING_FLAGS:
        parser.add_argument(
            *names.split(), metavar=metavar, help=summary, default=argparse.SUPPRESS
        )
    parser.add_argument(
        "--set",
        action="append",
        metavar="KEY=VALUE",
        help="any setting, such as compress.timeout=5",
        default=argparse.SUPPRESS,
    )


def _add_commands(parser: _Parser) -> dict[str, _Parser]:
    group = parser.add_subparsers(
        dest="command", title="commands", metavar="COMMAND", prog="ctxchat"
    )

    def add(name: str, summary: str) -> _Parser:
        return group.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    add("sessions", "list saved sessions").add_argument(
        "--search", metavar="TEXT", default="", help="only those that hold this text"
    )
    add("import", "import chats, and print each new session's id").add_argument(
        "file", metavar="FILE", help="an export or a session of ctxchat or another client"
    )
    export = add("export", "print a session's whole log")
    export.add_argument("id", metavar="ID", help="a session's id, or its start")
    export.add_argument("--format", type=str.lower, choices=("md", "json"), default="md")
    _add_setting_flags(add("doctor", "say what was found and what is wrong"))
    _add_setting_flags(add("download", "fetch the small model that recall uses"))
    add("completions", "print a shell's completion script").add_argument(
        "shell", type=str.lower, choices=SHELLS
    )
    return dict(group.choices)


def _refuse_flags(words: Sequence[str], parser: _Parser) -> None:
    """Names a stray flag but never its value, which could be a key."""
    names = (word.partition("=")[0] for word in words)
    if stray := next((name for name in names if _looks_like_a_flag(name)), None):
        from ctxchat.core.config.validation import nearest

        known = (word.strip("[],") for word in parser.format_help().split())
        hint = nearest(stray.lower(), {word for word in known if word.startswith("--")})
        raise UsageError(f"Unknown flag {stray}.{hint or f' See {parser.prog} --help.'}")


def _looks_like_a_flag(word: str) -> bool:
    return word.startswith("-") and word.lstrip("-")[:1].isalpha() and len(word.split()) == 1


def _refuse_misspelt_command(words: Sequence[str], commands: dict[str, _Parser]) -> None:
    """A slip such as `ctxchat sesions` should not be sent to a model and paid for."""
    if len(words) in (1, 2) and words[0].isalpha():
        import difflib

        if close := difflib.get_close_matches(words[0].lower(), commands, 1, cutoff=0.82):
            raise UsageError(
                f"Unknown command. Did you mean {close[0]}? To send it as text, put -- before it."
            )
