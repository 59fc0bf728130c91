"""The `ctxchat` command: picks one front end, and turns every failure into a message."""

import argparse
import gc
import sys
from collections.abc import Sequence

from ctxchat import flags, streams
from ctxchat.core.errors import INTERRUPTED, PIPE_CLOSED, CtxchatError


def main(argv: Sequence[str] | None = None) -> int:
    streams.prepare()
    try:
        with streams.flushed_output():
            return _dispatch(flags.parse(sys.argv[1:] if argv is None else argv))
    except CtxchatError as error:
        tell(str(error))
        return error.exit_status
    except KeyboardInterrupt:
        tell("Interrupted.")
        return INTERRUPTED
    except BrokenPipeError:
        return PIPE_CLOSED
    except Exception as error:  # where bugs propagate to
        from ctxchat import crash

        tell(crash.report(error))
        return 1
    finally:
        gc.enable()


def tell(message: str) -> None:
    streams.tell(f"ctxchat: {message}")


def _dispatch(args: argparse.Namespace) -> int:
    if args.command:
        from ctxchat import subcommands

        return subcommands.run(args)
    # Imports make many objects and no garbage. `conversation` switches it on again.
    gc.disable()
    from ctxchat import conversation

    return conversation.run(args, tell)
