import json
import stat

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from paced.install import settings
from paced.install.splice import splice


def add(data):
    data["added"] = {"key": "é"}


def remove(data):
    del data["added"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "settings.json"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('{\n  "a": 1.50\n}\n', '{\n  "a": 1.50,\n  "added": {\n    "key": "é"\n  }\n}\n'),
        ('{\n\t"a": [1,2]\n}', '{\n\t"a": [1,2],\n\t"added": {\n\t\t"key": "é"\n\t}\n}'),
        (
            '\ufeff{\r\n    "名": "\\u00e9"\r\n}\r\n',
            '\ufeff{\r\n    "名": "\\u00e9",\r\n    "added": {\r\n        "key": "é"\r\n    }\r\n}\r\n',
        ),
        ('{"a":"\\ud83d"}', '{"a":"\\ud83d","added": {"key": "é"}}'),
        ("{}\n", '{\n  "added": {\n    "key": "é"\n  }\n}\n'),
    ],
)
def test_an_edit_follows_the_files_own_style_and_undoes_to_the_byte(path, before, after):
    path.write_bytes(before.encode())
    backup = settings.apply(path, add).backup
    assert path.read_bytes() == after.encode()
    assert backup.read_bytes() == before.encode()
    settings.apply(path, remove)
    assert path.read_bytes() == before.encode()


@pytest.mark.parametrize("blank", [None, b"", b"\n", b"\xef\xbb\xbf"])
def test_a_missing_or_blank_file_has_no_settings(path, blank):
    if blank is not None:
        path.write_bytes(blank)
    settings.apply(path, add)
    assert settings.load(path).data == {"added": {"key": "é"}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n  "a": 1,\n}', "line 2: .*trailing comma"),
        (b'{\n  // mine\n  "a": 1\n}', "line 2: a comment"),
        (b'{\n"a": 1\n"b": 2}', "line 3: not valid JSON"),
        (b'{\n"a": NaN}', "line 2: .*NaN"),
        (b'{\n"a": "\xe9"}', "line 2: not UTF-8"),
        (b"[]", "an array"),
        (b"[" * 200_000, "cannot be parsed"),
    ],
    ids=["comma", "comment", "syntax", "nan", "latin-1", "array", "deep"],
)
def test_a_file_that_does_not_parse_is_refused_by_cause_and_line(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(settings.SettingsError, match=cause):
        settings.apply(path, add)
    assert path.read_bytes() == content
    assert list(path.parent.iterdir()) == [path]


def test_a_chain_of_links_and_the_mode_survive(path, tmp_path):
    target, hop = tmp_path / "dotfiles.json", tmp_path / "hop.json"
    target.write_text("{}")
    target.chmod(0o640)
    hop.symlink_to(target.name)
    path.symlink_to(hop)
    settings.apply(path, add)
    assert path.is_symlink() and hop.is_symlink()
    assert "added" in json.loads(target.read_text())
    assert stat.S_IMODE(target.stat().st_mode) == 0o640


@pytest.mark.parametrize("locked", ["store/settings.json", "store"])
def test_a_read_only_target_is_left_alone_and_the_change_is_shown(path, tmp_path, locked):
    target = tmp_path / "store/settings.json"
    target.parent.mkdir()
    target.write_text("{}")
    path.symlink_to(target)
    (tmp_path / locked).chmod(0o555)
    with pytest.raises(settings.ReadOnlyError, match=r'\+ added: {"key": "é"}'):
        settings.apply(path, add)
    assert target.read_text() == "{}"


def test_a_save_that_lands_during_the_edit_is_kept(path):
    path.write_text("{}")

    def interrupted(data):
        if "theirs" not in data:
            path.write_text('{"theirs": 1}')
        add(data)

    settings.apply(path, interrupted)
    assert settings.load(path).data == {"theirs": 1, "added": {"key": "é"}}


def test_an_edit_that_changes_nothing_writes_nothing(path):
    assert not settings.apply(path, lambda data: None).needed
    assert list(path.parent.iterdir()) == []


@pytest.mark.parametrize("indent", [2, None])
def test_the_diff_does_not_show_neighbouring_secrets(path, indent):
    path.write_text(json.dumps({"env": {"TOKEN": "hunter2"}, "key": "hunter2"}, indent=indent))
    diff = settings.plan(path, add).diff()
    assert "added" in diff
    assert "hunter2" not in diff


def test_the_last_of_two_equal_keys_is_the_one_edited():
    assert splice('{"a": 1, "a": 2}', {"a": 3}) == '{"a": 1, "a": 3}'


KEYS = st.sampled_from(["a", "b", "}", '",', "é"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 1) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner),
    max_leaves=6,
)
OBJECTS = st.dictionaries(KEYS, VALUES)


@hypothesis_settings(derandomize=True, deadline=None, database=None)
@given(OBJECTS, OBJECTS, st.sampled_from([None, 0, 2, "\t"]))
def test_spliced_text_holds_exactly_the_new_data(old, new, indent):
    spliced = json.loads(splice(json.dumps(old, indent=indent), new))
    assert json.dumps(spliced, sort_keys=True) == json.dumps(new, sort_keys=True)
