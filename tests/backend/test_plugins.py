"""`--plugin` with a directory."""

import sys

import pytest

from streamx_backend.plugins import load_plugins
from streamx_core import InputError


@pytest.fixture
def write_files(tmp_path, monkeypatch):
    """A function that writes texts by relative path. The modules that a test imports from them are unloaded."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)

    def write_files(texts):
        for name, text in texts.items():
            (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
            (tmp_path / name).write_text(text)

    loaded_names = set(sys.modules)
    yield write_files
    for name in set(sys.modules) - loaded_names:
        if str(tmp_path) in repr(sys.modules[name]):
            del sys.modules[name]


@pytest.mark.parametrize("plugin", ["methods", "methods/", "./methods"])
def test_each_public_file_is_imported_once_in_order(write_files, capsys, plugin):
    write_files(
        {
            "methods/my-second.py": "import z_shared; print('second')",
            "methods/a_first.py": "import _private; print('first')",
            "methods/z_shared.py": "print('shared')",
            "methods/_private.py": "print('private')",
            "methods/_disabled.py": "raise ValueError",
            "methods/.backup.py": "raise ValueError",
            "methods/nested/other.py": "raise ValueError",
            "methods/notes.txt": "",
        }
    )
    load_plugins([plugin])
    assert capsys.readouterr().out.split() == ["private", "first", "shared", "second"]


def test_a_module_takes_precedence_over_a_directory_of_its_name(write_files, capsys):
    write_files(
        {
            "colorsys/setup.py": "raise ValueError",
            "own_package/__init__.py": "print('package')",
            "own_package/script.py": "raise ValueError",
            "empty/.gitkeep": "",
        }
    )
    load_plugins(["colorsys", "own_package", "empty"])
    assert capsys.readouterr().out == "package\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("methods/broken.py", "x = 1\n1 / 0", r"--plugin methods/broken.py: ZeroDivisionError.*broken.py, line 2\)"),
        ("methods/typo.py", "def f(:", r"--plugin methods/typo.py: SyntaxError.*line 1"),
        ("methods/script.py", "raise SystemExit(3)", "--plugin methods/script.py: SystemExit: 3"),
        ("methods/json.py", "", 'another module is already called "json"'),
        ("other/method.py", "", "--plugin methods/: cannot list the directory: No such file"),
    ],
)
def test_error_names_the_file(write_files, name, text, message):
    write_files({name: text})
    with pytest.raises(InputError, match=message):
        load_plugins(["methods/"])
