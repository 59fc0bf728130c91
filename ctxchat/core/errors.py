"""The errors that users see. Each message names the cause and the next step.

CtxchatError            exit status 1
├── UsageError          2: a wrong flag, setting, command or input file
│   └── NoModelError
├── DoesNotFitError     3: the gate refused the request
├── StorageError
│   └── SessionBusyError
└── ProviderError
    ├── ContextOverflowError
    │   └── CeilingError
    ├── ToolSchemaError
    └── UnsupportedError
"""

# What a shell reports for a program ended by SIGINT and by SIGPIPE.
INTERRUPTED = 130
PIPE_CLOSED = 141


class CtxchatError(Exception):
    """A failure that is shown as a message, and never as a traceback."""

    exit_status = 1


class UsageError(CtxchatError):
    """What was asked for cannot be done as given. Raised in a tool, it is the call's result."""

    exit_status = 2


class NoModelError(UsageError):
    """No model is chosen, and no key or running server suggests one."""


class DoesNotFitError(CtxchatError):
    """The request is larger than the model's room, so it is not sent."""

    exit_status = 3


class StorageError(CtxchatError):
    """The sessions on disk cannot be read or written."""


class SessionBusyError(StorageError):
    """Another instance has the session open."""


class ProviderError(CtxchatError):
    """The model could not be reached, or gave no usable reply. `status` is the HTTP one."""

    def __init__(self, message: str, *, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class ContextOverflowError(ProviderError):
    """The provider found the request too long. The figures are None where it gave none."""

    def __init__(self, message: str, *, limit: int | None = None, tokens: int | None = None):
        super().__init__(message, status=400)
        self.limit = limit
        self.tokens = tokens  # the input alone, by the provider's count


class CeilingError(ContextOverflowError):
    """The request fits the model but not the user's plan, whose limit is now in the model's."""


class ToolSchemaError(ProviderError):
    """The provider refused the request because of one tool's name or schema."""

    def __init__(self, reason: str, *, tool: str, status: int | None = None) -> None:
        super().__init__(f"{reason} Switch that tool off with /tools off {tool}.", status=status)
        self.reason = reason  # the provider's words, as a sentence that is fit to show
        self.tool = tool  # its name in the request


class UnsupportedError(ProviderError):
    """The model refused the request because it held tools or images, which the next will not."""
