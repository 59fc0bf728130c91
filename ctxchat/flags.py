"""The command line's grammar. It imports next to nothing, so that `--help` is instant."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from ctxchat import __version__
from ctxchat.core.errors import UsageError

_USAGE = """\
ctxchat [OPTIONS]                    the terminal app
       ctxchat -p TEXT [--json] [OPTIONS]   one turn, or one /command, without it
       ctxchat sessions [--search TEXT]
       ctxchat import FILE
       ctxchat export ID [--format md|json]
       ctxchat doctor [OPTIONS]"""

_EPILOG = """\
examples:
  ctxchat --model ollama/qwen3
  ctxchat --base-url http://127.0.0.1:8080
  git diff | ctxchat -p "Review this change"

exit status: 0 done, 1 provider or storage error, 2 wrong usage or settings,
3 does not fit or /compress failed"""

_SETTING_FLAGS = (
    ("--model", "[PROVIDER/]NAME", "openai, anthropic, ollama, gemini, openrouter, local, ..."),
    ("--base-url", "URL", "that provider's address, or any Chat Completions server"),
    ("--context-window", "N", "the model's window, in tokens"),
    ("--max-output", "N", "the tokens reserved for a reply"),
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="ctxchat",
        usage=_USAGE,
        description="A terminal chat client whose conversations never hit the context wall.",
        epilog=_EPILOG,
        formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, 2, 28, 88),
        allow_abbrev=False,
        exit_on_error=False,
    )
    _add_chat_flags(parser)
    commands = _add_commands(parser)
    try:
        args, unknown = parser.parse_known_args(argv)
    except argparse.ArgumentError as error:
        if error.argument_name != "COMMAND":
            parser.error(str(error))
        _refuse(argv, parser, commands)
    if unknown:
        _refuse(unknown, commands.get(args.command, parser), commands)
    if args.command and args.prompt is not None:
        parser.error(f"-p does not go with {args.command}; put the whole text in quotes")
    if args.json and args.prompt is None:
        parser.error("--json goes with -p TEXT")
    return args


def overrides(args: argparse.Namespace) -> dict[str, object]:
    """The settings that the flags name, by dotted key."""
    chosen: dict[str, object] = {}
    for assignment in getattr(args, "set", ()):
        key, equals, value = assignment.partition("=")
        if not equals or not key.strip():
            raise UsageError("--set takes KEY=VALUE, such as --set compress.timeout=5.")
        chosen[key.strip()] = value
    keys = (flag[2:].replace("-", "_") for flag, _, _ in _SETTING_FLAGS)
    return chosen | {key: getattr(args, key) for key in keys if hasattr(args, key)}


def _add_chat_flags(parser: _Parser) -> None:
    add = parser.add_argument
    add("--version", action="version", version=f"ctxchat {__version__}", help="show the version")
    add("-p", dest="prompt", metavar="TEXT", help="piped input is added; -p - takes it alone")
    add("--json", action="store_true", help="with -p, print one event a line")
    _add_setting_flags(parser)
    add("--allow", action="append", default=[], metavar="TOOL", help="run it without asking")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--continue", dest="latest", action="store_true", help="this folder's latest session")
    add("--resume", metavar="ID", help="that session")


def _add_setting_flags(parser: _Parser) -> None:
    # With a default, `doctor` would overwrite what was given before it.
    for flag, metavar, summary in _SETTING_FLAGS:
        parser.add_argument(flag, metavar=metavar, help=summary, default=argparse.SUPPRESS)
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
        "file", metavar="FILE", help="OpenAI chat messages, or a ctxchat, ChatGPT or Claude export"
    )
    export = add("export", "print a session's whole log")
    export.add_argument("id", metavar="ID", help="a session's id, or its start")
    export.add_argument("--format", type=str.lower, choices=("md", "json"), default="md")
    _add_setting_flags(add("doctor", "say what was found and what is wrong"))
    return dict(group.choices)


def _refuse(words: Sequence[str], parser: _Parser, commands: dict[str, _Parser]) -> NoReturn:
    """Names a stray flag or command, but never a value, which could be a key."""
    from ctxchat.core.config.validation import nearest

    known = parser._option_string_actions
    flags = (word.partition("=")[0] for word in words if word.startswith("-") and word != "-")
    if stray := next((flag for flag in flags if flag not in known), None):
        hint = nearest(stray.lower(), known) or f" See {parser.prog} --help."
        raise UsageError(f"Unknown flag {stray}.{hint}")
    if parser in commands.values():
        parser.error("too many arguments; put text with spaces in quotes")
    hint = next(filter(None, (nearest(word.lower(), commands) for word in words)), "")
    raise UsageError(
        f"Unknown command.{hint or ' The commands are ' + ', '.join(commands) + '.'} "
        'To ask something, use -p "the whole text in quotes".'
    )
