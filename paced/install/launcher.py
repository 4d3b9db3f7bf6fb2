"""The fast launcher: the script that the status line and the hooks run.

An installer's console script pays for `site` and drops flags from a shebang, so this one is written
after installation. Python compiles it on every run, which is why it is terse.
"""

import compileall
import importlib.util
import os
from pathlib import Path

import paced
import paced_client
from paced.install import layout
from paced.store import files

MODE = 0o755
MAX_SHEBANG_BYTES = 127  # Linux before 5.1 cuts the rest off

# Kept in a string, so that it is compiled only when needed. It must not exit 2, which blocks a hook's event.
_WITHOUT_PACKAGE = """\
import os
a=sys.argv[1:]
if a[:2]==['bridge','--wrap'] and a[2:]:os.execl('/bin/sh','sh','-c',a[2])
if a[:1] in(['hook'],['bridge']):sys.exit()
print(f'paced cannot be loaded ({e}). Install it again, then run: paced setup',file=sys.stderr)
sys.exit(69)"""


def render(python: Path, folders: list[Path]) -> bytes:
    body = (
        f"import sys\nsys.path+={[str(folder) for folder in folders]!a}\n"
        f"try:from paced_client.main import main\nexcept Exception as e:exec({_WITHOUT_PACKAGE!a})\nmain()\n"
    )
    return _header(python) + body.encode()


def current() -> bytes:
    """The launcher for the package that is running now."""
    # An editable install keeps the two packages in different folders.
    return render(layout.interpreter(), list(dict.fromkeys(folder.parent for folder in _packages())))


def is_current(path: Path) -> bool:
    # An upgrade can leave the launcher's text as it was, and take the bytecode away.
    bytecode = Path(importlib.util.cache_from_source(_packages()[0] / "main.py"))
    return files.holds(path, current(), MODE) and (bytecode.exists() or files.is_read_only(bytecode))


def write(path: Path) -> None:
    # uv installs no bytecode, and a client under the Bash sandbox could not write its own.
    for folder in _packages():
        compileall.compile_dir(folder, quiet=2)
    files.replace(path, current(), MODE)


def _packages() -> list[Path]:
    return [Path(paced_client.__file__).parent, Path(paced.__file__).parent]


def _header(python: Path) -> bytes:
    shebang = b"#!" + os.fsencode(python) + b" -IS\n"
    if len(shebang) <= MAX_SHEBANG_BYTES and len(shebang.split()) == 2:
        return shebang
    # sh runs the second line, and Python reads it as strings. The two agree only on these escapes.
    quoted = str(python).replace("'", "'\"'\"'").replace("\\", "'\"\\\\\"'")
    return os.fsencode(f"#!/bin/sh\n'exec' '{quoted}' '-IS' \"$0\" \"$@\"\n")
