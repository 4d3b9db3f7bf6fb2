"""What import-linter cannot say, since it sees only the top package of a library."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]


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


def test_nothing_imports_a_network_client():
    found = imports("paced") | imports("clients/paced_client")
    assert outside(found, "urllib.request", "http.client", "ssl", "requests", "httpx") == found
