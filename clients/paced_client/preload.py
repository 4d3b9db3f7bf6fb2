"""Loads the hot path's modules from one file, which `paced setup` compiles. This code is in that file too.

Importing them one by one costs a tenth of an interpreter's start, mostly in finding and checking each.
"""

import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

# Each comes after those that it imports. Any other module is imported in the usual way.
MODULES = ("__init__", "codec", "paths", "stdio", "wire", "api", "main", "bridge", "wrap", "hook")


def stamps(folder: str) -> list[tuple[int, int]]:
    found = [posix.stat(f"{folder}/{name}.py") for name in MODULES]
    return [(each.st_mtime_ns, each.st_size) for each in found]


def load(folder: str, compiled_from: list[tuple[int, int]], codes: "list[CodeType]") -> None:
    """Does nothing once a source has changed, as it has between an upgrade and the next setup."""
    if stamps(folder) != compiled_from:
        return
    package = sys.modules["paced_client"] = type(sys)("paced_client")
    package.__path__ = [folder]
    for name, code in zip(MODULES, codes, strict=True):
        module = package
        if name != "__init__":
            module = sys.modules.setdefault(f"paced_client.{name}", type(sys)(f"paced_client.{name}"))
            setattr(package, name, module)
        module.__file__ = f"{folder}/{name}.py"
        exec(code, vars(module))
