"""Loads the hot path's modules from one file, which `paced setup` compiles. This code is in that file too.

Importing them one by one costs a tenth of an interpreter's start, mostly in finding and checking each.
"""

import marshal
import posix
import sys

# Each comes after those that it imports. Any other module is imported in the usual way.
SHARED = ("__init__", "codec", "paths", "stdio", "wire", "typing_time", "api", "main")
BY_COMMAND = {"bridge": ("bridge",), "hook": ("hook",)}
WRAPPING = ("wrap",)
OTHERWISE = ("options", "plan", "commands")


def modules() -> list[str]:
    return [*SHARED, *WRAPPING, *OTHERWISE, *(name for names in BY_COMMAND.values() for name in names)]


def stamp(folder: str, name: str) -> tuple[int, int]:
    found = posix.stat(f"{folder}/{name}.py")
    return found.st_mtime_ns, found.st_size


def load(folder: str, compiled: dict[str, tuple[tuple[int, int], bytes]]) -> None:
    """Does nothing once a source has changed, as it has between an upgrade and the next setup."""
    names = SHARED + BY_COMMAND.get("".join(sys.argv[1:2]), OTHERWISE) + WRAPPING * ("--wrap" in sys.argv)
    for name in names:
        if stamp(folder, name) != compiled[name][0]:
            return
    package = sys.modules["paced_client"] = type(sys)("paced_client")
    package.__path__ = [folder]
    for name in names:
        module = package
        if name != "__init__":
            module = sys.modules.setdefault(f"paced_client.{name}", type(sys)(f"paced_client.{name}"))
            setattr(package, name, module)
        module.__file__ = f"{folder}/{name}.py"
        exec(marshal.loads(compiled[name][1]), vars(module))
