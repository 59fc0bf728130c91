import contextlib
import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ctxchat.core import paths
from ctxchat.core.config import load as config
from ctxchat.core.config import validation
from ctxchat.core.config.settings import Settings
from ctxchat.core.errors import UsageError

CLEAN = """\
# Mine
model = "openai/GPT-4.1"  # for now
effort = "high"
system = "Réponds en 中文."

[compress]
timeout = 5
offline_fallback = true

[providers.Work.headers]
X-Team = "A"

[mcp.Files.env]
Some_Path = "/Data"

[models."openai/GPT-4.1"]
max_output = 2000
"""
SERVER = 'model = "llama"\nbase_url = "http://box/v1"\napi_key_env = "BOX"\ncontext_window = 4096\n'
MANUAL = Path(__file__).parents[2] / "docs/settings.md"


def load(content, **overrides):
    paths.make_private(paths.config_file().parent)
    paths.config_file().write_bytes(content if isinstance(content, bytes) else content.encode())
    return config.load_settings(overrides)


def test_no_file_means_the_defaults_and_writes_nothing(home):
    assert config.load_settings() == Settings()
    assert not home.exists()


def test_names_that_the_user_chose_keep_their_case():
    loaded = load(CLEAN)
    assert loaded.providers["Work"].headers == {"X-Team": "A"}
    assert loaded.mcp["Files"].env == {"Some_Path": "/Data"}
    assert loaded.models[loaded.model].max_output == 2000


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("model =", "Model =").replace("compress", "COMPRESS").replace("high", "High"),
        CLEAN.replace("offline_fallback = true", 'offline-fallback = "Yes"').replace("5", '"5"'),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved):
    assert load(saved) == load(CLEAN)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("modle = 'x'", "Unknown setting modle. Did you mean model?"),
        ("[compress]\ntimeot = 1", "Did you mean compress.timeout?"),
        ("[ui]\nbase_url = 'x'", "Did you mean base_url?"),
        ("api_key = 'sk-secret'", "api_key_env"),
        ("retries = 1\nRetries = 2", "retries is set twice"),
        ("[compress]\ntrigger = 80", "compress.trigger: expected a number <= 1"),
        ("[compress]\ntimeout = nan", "compress.timeout"),
        ("effort = 'max'", "choose from none, low, medium, high"),
        ("\nmodel = sk-secret", "line 2"),
        ("system = 'café'".encode("cp1252"), "Save it as UTF-8"),
        pytest.param("a = " + "[" * 5000, "nested too deeply", id="deep"),
        pytest.param("retries = " + "9" * 5000, "not valid TOML", id="long"),
        pytest.param("#" * 2_000_000, "over 1 MB", id="large"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(content, cause):
    with pytest.raises(UsageError, match=re.escape(cause)) as caught:
        load(content)
    assert "config.toml" in str(caught.value)
    assert "sk-secret" not in str(caught.value)


def test_overrides_are_read_by_each_settings_type():
    overrides = {
        "system": "42",
        "Compress.Auto": "off",
        "tools.allow": "shell, edit_file",
        "mcp.x.args": '["a,b", "-c"]',
        "models.openai/GPT-4.1.effort": "LOW",
        'models."a/b.c".context_window': "8_192",
        "providers.Work.headers.X.Y": "1",
    }
    loaded = load(CLEAN, **overrides)
    assert (loaded.system, loaded.compress.auto, loaded.compress.timeout) == ("42", False, 5)
    assert (loaded.tools.allow, loaded.mcp["x"].args) == (("shell", "edit_file"), ("a,b", "-c"))
    assert loaded.models["openai/GPT-4.1"].effort == "low"
    assert loaded.models["openai/GPT-4.1"].max_output == 2000
    assert loaded.models["a/b.c"].context_window == 8192
    assert loaded.providers["Work"].headers == {"X-Team": "A", "X.Y": "1"}


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.dictionaries(
        st.sampled_from(validation.setting_names()) | st.text("modelsui.\"'", max_size=12),
        st.text(max_size=8) | st.sampled_from(["1", "[1]", "[", "inf", "true"]),
        max_size=3,
    )
)
def test_any_override_is_taken_or_refused_with_a_message(overrides):
    with contextlib.suppress(UsageError):
        assert isinstance(load(SERVER, **overrides), Settings)


@pytest.mark.parametrize(
    ("saved", "flags", "expected"),
    [
        (SERVER, {}, ("llama", "http://box/v1", "BOX", 4096)),
        (SERVER, {"base_url": "http://box/v1/"}, ("llama", "http://box/v1/", "BOX", 4096)),
        (SERVER, {"model": "compatible/llama"}, ("compatible/llama", "http://box/v1", "BOX", 4096)),
        (SERVER, {"model": "meta/other"}, ("meta/other", "http://box/v1", "BOX", None)),
        (SERVER, {"model": "openai/gpt"}, ("openai/gpt", "", "", None)),
        (SERVER, {"base_url": "http://else"}, ("", "http://else", "", None)),
        ('model = "openai/gpt"', {"base_url": "http://else"}, ("", "http://else", "", None)),
        ('model = "openai/gpt"\napi_key_env = "K"', {"model": "x"}, ("x", "", "", None)),
        ('api_key_env = "K"', {"base_url": "http://else"}, ("", "http://else", "K", None)),
        ('base_url = "http://box"', {"model": "openai/gpt"}, ("openai/gpt", "", "", None)),
        ('model = "claude-x"\napi_key_env = "K"', {"model": "gpt-x"}, ("gpt-x", "", "", None)),
        ('model = "claude-x"\napi_key_env = "K"', {"base_url": "b:1"}, ("", "b:1", "", None)),
        ('model = "openai/x"\nbase_url = "a:1"', {"model": "gpt-y"}, ("gpt-y", "", "", None)),
        ('model = "x"\napi_key_env = "K"', {"base_url": "b:1"}, ("x", "b:1", "K", None)),
        ("context_window = 99", {"model": "x"}, ("x", "", "", 99)),
    ],
)
def test_an_address_key_or_limit_stays_with_its_owner(saved, flags, expected):
    loaded = load(saved, **flags)
    assert (loaded.model, loaded.base_url, loaded.api_key_env, loaded.context_window) == expected


def test_remembering_another_provider_keeps_the_old_address_for_later():
    load(SERVER)
    config.remember("model", "openai/gpt")
    loaded = config.load_settings()
    assert (loaded.model, loaded.base_url, loaded.api_key_env) == ("openai/gpt", "", "")
    assert loaded.providers["compatible"].base_url == "http://box/v1"
    assert loaded.models["compatible/llama"].context_window == 4096
    assert loaded.providers["compatible"].api_key_env == "BOX"
    assert not config.load_settings({"base_url": "b:1"}).providers["compatible"].api_key_env


def test_remembering_keeps_comments_spelling_and_line_ends():
    written = CLEAN.replace("model =", "Model =").replace("\n", "\r\n")
    load(written)
    config.remember("model", "openai/o3")
    assert paths.config_file().read_bytes() == written.replace("GPT-4.1", "o3", 1).encode()
    config.remember("retries", 1)
    config.remember("ui.theme", "light")
    assert (config.load_settings().retries, config.load_settings().ui.theme) == (1, "light")


def test_a_new_file_is_private_and_a_link_stays_a_link(home, tmp_path):
    config.remember("ui.theme", "light")
    assert [path.stat().st_mode & 0o777 for path in (home, paths.config_file())] == [0o700, 0o600]
    paths.config_file().symlink_to(paths.config_file().rename(tmp_path / "dotfile"))
    config.remember("ui.theme", "dark")
    assert "dark" in (tmp_path / "dotfile").read_text()


def test_a_broken_file_is_never_overwritten():
    with pytest.raises(UsageError):
        load("model = ")
    with pytest.raises(UsageError):
        config.remember("model", "x")
    assert paths.config_file().read_text() == "model = "


def test_the_manual_lists_exactly_the_settings():
    reference = MANUAL.read_text(encoding="utf-8").partition("## Reference")[2]
    listed = re.findall(r"^\| `([^`]+)` \|", reference, re.MULTILINE)
    assert sorted(listed) == sorted(validation.setting_names())


def test_the_manual_gives_the_true_defaults_and_a_valid_example():
    manual = MANUAL.read_text(encoding="utf-8")
    defaults = re.findall(r"^\| `([a-z_.]+)` \| `([^`]+)` \|", manual, re.MULTILINE)
    assert len(defaults) > 8
    for name, default in defaults:
        assert config.load_settings({name: tomllib.loads(f"v={default}")["v"]}) == Settings()
    assert load(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1]).model
