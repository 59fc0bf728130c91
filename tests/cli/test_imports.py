"""Start-up time is guarded by what gets imported."""

import subprocess
import sys

LATER = {
    *("httpx", "httpx2", "tiktoken", "mcp", "PIL", "pypdf", "keyring", "genai_prices", "pydantic"),
    *("tomlkit", "numpy", "gguf", "huggingface_hub", "xllamacpp", "onnxruntime", "tokenizers"),
}


def imported(program):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
    done = subprocess.run(
        [sys.executable, "-c", report + program], capture_output=True, text=True, check=True
    )
    return {name.partition(".")[0] for name in done.stderr.split()}


def test_help_imports_only_a_little_of_the_standard_library():
    added = imported("from ctxchat.cli import main; main(['--help'])") - imported("")
    assert added - sys.stdlib_module_names == {"ctxchat"}
    assert not added & {"asyncio", "sqlite3", "ssl", "json", "tomllib", "inspect"}


def test_the_core_imports_no_front_end():
    # httpx imports rich for its own command if it can, so the two are made unimportable.
    modules = imported(
        "sys.modules.update(dict.fromkeys(['textual', 'rich', 'ctxchat.ui']))\n"
        "import importlib, importlib.util, pkgutil, ctxchat.core as core\n"
        "for module in pkgutil.walk_packages(core.__path__, 'ctxchat.core.'):\n"
        "    if '.embedded.' not in module.name or importlib.util.find_spec('xllamacpp'):\n"
        "        importlib.import_module(module.name)\n"
    )
    assert {"httpx", "sqlite3", "mcp"} <= modules


def test_assembling_a_chat_leaves_the_heavy_libraries_for_later():
    assert not imported("import ctxchat.conversation, ctxchat.ui.launch") & LATER


def test_the_app_loads_without_the_parts_of_textual_that_it_never_uses():
    imported(
        "from ctxchat.compat.lean_import import lean_textual\n"
        "with lean_textual(): import ctxchat.ui.app\n"
        "assert not {'textual.types', 'textual.widgets._input', 'tree_sitter'} & set(sys.modules)\n"
        "from textual.command import CommandPalette\n"
        "assert CommandPalette.is_open"
    )
