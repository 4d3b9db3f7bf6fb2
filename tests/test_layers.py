"""Who may import whom."""

import ast
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PURE = {"bisect", "collections", "dataclasses", "difflib", "itertools", "math", "statistics", "typing"}


def imports(folder):
    found = set()
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                found |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                found |= {f"{node.module}.{alias.name}" for alias in node.names}
    assert found
    return found


def outside(found, *allowed):
    return {name for name in found if not f"{name}.".startswith(tuple(f"{each}." for each in allowed))}


def test_the_core_imports_only_itself_and_modules_without_io_or_a_clock():
    assert outside(imports("paced/core"), "paced.core", *PURE) == set()


@pytest.mark.parametrize(
    ("folder", "allowed"),
    [
        ("paced/claude", ["paced.core", "paced.rpc.shapes", "wcwidth"]),
        (
            "paced/rpc",
            ["paced.core", "paced.claude", "paced.store.monitor_file", "paced.__version__", "msgspec", "h11"],
        ),
        ("paced/store", ["paced.core", "paced.claude", "paced_client.paths", "msgspec"]),
    ],
)
def test_a_layer_imports_only_what_is_under_it(folder, allowed):
    assert outside(imports(folder), folder.replace("/", "."), *allowed, *sys.stdlib_module_names) == set()


def test_the_daemon_leaves_the_commands_and_their_libraries_alone():
    found = imports("paced/daemon")
    assert (
        outside(found, "paced.cli", "paced.context", "paced.install", "paced.run", "rich", "plotext") == found
    )


def test_nothing_imports_a_network_client():
    found = imports("paced") | imports("clients/paced_client")
    assert outside(found, "urllib.request", "http.client", "ssl", "requests", "httpx") == found
