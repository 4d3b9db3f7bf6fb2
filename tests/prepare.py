"""Prepare the locked environment that the tests and checks run in, and print its folder."""

import fcntl
import hashlib
import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LOCK = ROOT / "tests/requirements.txt"


def run(*argv, otherwise):
    if subprocess.run(argv, stdout=sys.stderr, timeout=900).returncode:
        sys.exit(otherwise)


def create(folder):
    shutil.rmtree(folder, ignore_errors=True)
    python = folder / "bin/python"
    if uv := shutil.which("uv"):
        venv, pip, target = [uv, "venv", "-q", "--python", sys.executable], [uv, "pip"], ["--python", python]
    elif importlib.util.find_spec("ensurepip"):
        venv, pip, target = [sys.executable, "-m", "venv"], [python, "-m", "pip"], []
    else:
        sys.exit("This Python cannot make an environment. Install uv, or your system's python3-venv.")
    install = [*pip, "install", "-q", *target]
    run(*venv, folder, otherwise=f"Could not create {folder}.")
    run(*install, "--require-hashes", "-r", LOCK, otherwise=f"Could not install {LOCK}.")
    run(*install, "--no-deps", "--no-build-isolation", "-e", ROOT, otherwise="Could not install paced.")
    run(
        *pip, "check", *target, otherwise=f"{LOCK} is behind pyproject.toml; its header says how to renew it."
    )


def main():
    folder = ROOT / ".venv-tests" / "{}.{}".format(*sys.version_info)
    inputs = [LOCK.read_bytes(), (ROOT / "pyproject.toml").read_bytes(), ROOT, sys.base_prefix, sys.version]
    digest, stamp = hashlib.sha256(repr(inputs).encode()).hexdigest(), folder / "made-from"
    folder.parent.mkdir(exist_ok=True)
    with open(folder.parent / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != digest:
            print(f"Preparing {folder}", file=sys.stderr)
            create(folder)
            stamp.write_text(digest)
    print(folder)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 - nothing has enforced requires-python yet
        sys.exit(f"paced needs Python 3.11 or later, and {sys.executable} is older. Name one with PYTHON=.")
    main()
