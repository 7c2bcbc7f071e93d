import pytest

from rollout.cli.run import RunFlags
from rollout.records.errors import InvalidInput


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path, monkeypatch):
    text = 'samples = 2\r\nmax-turns = 2\r\nmax_tokens = 2\r\ngrpc = "127.0.0.1:1"\r\n'
    (tmp_path / "rollout.toml").write_text(text, encoding="utf-8-sig")
    monkeypatch.setenv("ROLLOUT_MAX_TURNS", "3")
    monkeypatch.setenv("ROLLOUT_MAX_TOKENS", "3")
    monkeypatch.setenv("ROLLOUT_TOOLS", "bash, python")
    flags = RunFlags(max_tokens=4)
    assert (flags.samples, flags.max_turns, flags.max_tokens) == (2, 3, 4)
    assert flags.tools == ["bash", "python"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sampels = 2", "rollout.toml:2: 'sampels'.*did you mean 'samples'"),
        ("samples = 'many'", "rollout.toml:2: 'samples'.*integer"),
        ("samples =", "rollout.toml.*line 2"),
    ],
)
def test_a_bad_setting_is_named_with_its_line(tmp_path, line, message):
    (tmp_path / "rollout.toml").write_text(f"# settings\n{line}\n")
    with pytest.raises(InvalidInput, match=message):
        RunFlags()
