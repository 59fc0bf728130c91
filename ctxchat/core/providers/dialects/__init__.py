"""The wire formats. A dialect turns a request into a body and bytes into a reply.

To add one, write NAME.py here with a `DIALECT` (see base.py; ollama.py is the shortest example),
and add NAME to `DialectName` in core/config/settings.py. The tests run against every dialect, so
they need its server side too, in tests/support/mock_NAME.py.
"""

from importlib import import_module
from typing import TYPE_CHECKING, get_args

from ctxchat.core.config.settings import DialectName

if TYPE_CHECKING:
    from ctxchat.core.providers.dialects.base import Dialect

DIALECTS: "dict[str, Dialect]" = {
    name: import_module(f"{__name__}.{name}").DIALECT for name in get_args(DialectName)
}
