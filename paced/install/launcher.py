"""The fast launcher: the script that the status line and the hooks run.

An installer's console script pays for `site`, and dies with its interpreter. This one is written after
installation, and is two programs in one file. The shell runs the first (launcher.sh), which starts Python on
the second or, if that cannot be done, keeps the user's own status line going and says what is wrong.
"""

import compileall
import contextlib
import importlib.util
import marshal
import os
import shutil
import sys
import sysconfig
from pathlib import Path
from types import CodeType

import paced
import paced_client
from paced.install import layout
from paced.store import files
from paced_client import preload

MODE = 0o755
NOTICE = (
    "paced cannot run, so nothing is being paced: its Python or its package has been removed or replaced. "
    "Install it again as you first did (./install.sh in its clone, or with uv or pipx), then run: paced setup"
)
_STUB_HEADER = b"#!/bin/sh\n# Left by `paced uninstall`, to keep your status line working.\n"

# Python compiles this on every run, which is why it is terse. The part that is seldom needed stays a string.
_PYTHON_PART = """\
import sys,marshal
sys.path+={folders!a}
try:
 if sys.implementation.cache_tag!={tag!a}:raise ImportError
 try:c,*a=marshal.loads(open({bundle!a},'rb',0).read())
 except Exception:pass
 else:exec(c);load({client!a},*a)
 from paced_client.main import main
 main()
except Exception:exec({give_up!a})
"""
# At a session's start the shell is still there, waiting.
_GIVE_UP = "import os;'--start' in sys.argv and sys.exit(69);os.execl('/bin/sh','sh',sys.argv[0],'--broken',*sys.argv[1:])"


def render(python: Path, folders: list[Path]) -> bytes:
    """The first of `folders` holds paced_client."""
    client = Path(*folders[:1], "paced_client")
    # An environment that has a copy of the interpreter still needs the original's library.
    base = python if os.path.islink(python) else os.path.realpath(getattr(sys, "_base_executable", python))
    shell = _shell_part(python=str(python), base_python=str(base), notice=NOTICE, earlier_line="")
    body = _PYTHON_PART.format(
        folders=list(map(str, folders)),
        tag=sys.implementation.cache_tag,
        bundle=str(_bundle(client)),
        client=str(client),
        give_up=_GIVE_UP,
    )
    # To the shell, the second line is a command that does nothing. To Python, it opens a string.
    return os.fsencode(f"#!/bin/sh\n''':'\n{shell}'''\n{body}")


def write_stub(path: Path, earlier_line: str) -> None:
    """What uninstall leaves for another tool that still calls the launcher: it only runs the user's line."""
    shell = _shell_part(python="", base_python="", notice="", earlier_line=earlier_line)
    files.replace(path, _STUB_HEADER + os.fsencode(shell), MODE)
    shutil.rmtree(_told(path), ignore_errors=True)


def is_stub(path: Path) -> bool:
    return path.read_bytes().startswith(_STUB_HEADER)


def current() -> bytes:
    """The launcher for the package that is running now."""
    # An editable install keeps the two packages in different folders.
    return render(layout.interpreter(), list(dict.fromkeys(folder.parent for folder in _packages())))


def is_current(path: Path) -> bool:
    return files.holds(path, current(), MODE) and _is_compiled()


def has_given_notice(path: Path) -> bool:
    return _told(path).exists()


def write(path: Path) -> None:
    if not _is_compiled():
        _compile()
    files.replace(path, current(), MODE)
    shutil.rmtree(_told(path), ignore_errors=True)


def slow_script() -> Path | None:
    """The `paced-client` that the installer put in this environment, if the launcher has yet to replace it.

    That is the one on the user's PATH, whichever tool installed it, and it goes when the package does.
    """
    script = Path(sysconfig.get_path("scripts"), "paced-client")
    is_installed = _packages()[0].is_relative_to(sys.prefix)  # and not a checkout that is being edited
    if not (is_installed and script.is_file()) or files.is_read_only(script.parent):
        return None
    return None if files.holds(script, current(), MODE) else script


def _told(path: Path) -> Path:
    """launcher.sh makes this folder when it tells the user that paced is broken, so as to do that once."""
    return path.with_name(f"{path.name}.told")


def _packages() -> list[Path]:
    return [Path(paced_client.__file__).parent, Path(paced.__file__).parent]


def _bundle(client: Path) -> Path:
    return Path(importlib.util.cache_from_source(client / "preload.py", optimization="bundle"))


def _is_compiled() -> bool:
    """An upgrade can leave the launcher's text as it was, and outdate or remove the bytecode."""
    client = _packages()[0]
    with contextlib.suppress(OSError, EOFError, ValueError, TypeError, LookupError):
        compiled = marshal.loads(_bundle(client).read_bytes())[1]
        if all(compiled[name][0] == preload.stamp(str(client), name) for name in preload.modules()):
            return True
    return files.is_read_only(_bundle(client).parent)


def _compile() -> None:
    # uv installs no bytecode, and a client under the Bash sandbox could not write its own.
    for folder in _packages():
        compileall.compile_dir(folder, quiet=2)
    client = _packages()[0]

    def code(name: str) -> CodeType:
        return compile((path := client / f"{name}.py").read_bytes(), path, "exec", optimize=2)

    # Each is packed on its own, so that a command unpacks only those that it runs.
    compiled = {
        name: (preload.stamp(str(client), name), marshal.dumps(code(name))) for name in preload.modules()
    }
    files.replace(_bundle(client), marshal.dumps((code("preload"), compiled)), 0o644)


def _shell_part(**variables: str) -> str:
    # The text is also inside a Python string, and only these escapes are safe in both languages.
    escapes = {ord("'"): "'\"'\"'", ord("\\"): "'\"\\\\\"'"}
    lines = [f"{name}='{value.translate(escapes)}'\n" for name, value in variables.items()]
    return "".join(lines) + Path(__file__).with_suffix(".sh").read_text()
