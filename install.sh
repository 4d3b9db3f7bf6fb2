#!/bin/sh
# Installs paced from this checkout into a private environment, links its two commands, and runs setup.
# Run it again to upgrade.
set -eu

usage='usage: ./install.sh [--yes]

  --yes   let `paced setup` make its changes without asking'

fail() {
    printf 'install.sh: %s\n' "$1" >&2
    exit "${2:-1}"
}

for argument; do
    case $argument in
        -y | --yes) ;;
        -h | --help) echo "$usage" && exit ;;
        *) fail "unknown argument $argument; the only option is --yes" 64 ;;
    esac
done

checkout=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
venv=$HOME/.local/share/paced/venv
unset PYTHONPATH PYTHONHOME

on_path() {
    case :$PATH: in *:"$1":* | *:"$1"/:*) ;; *) return 1 ;; esac
}

new_enough() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

find_python() {
    for name in python3 python python3.15 python3.14 python3.13 python3.12 python3.11; do
        new_enough "$name" && command -v "$name" && return
    done
    return 1
}

bin=$HOME/.local/bin
if ! on_path "$bin" && on_path "$HOME/bin"; then
    bin=$HOME/bin
fi
for name in paced paced-client; do
    if [ -e "$bin/$name" ] && [ "$(readlink "$bin/$name")" != "$venv/bin/$name" ]; then
        fail "$bin/$name was not made by this script. If uv or pipx installed it, upgrade with that tool; otherwise move it away."
    fi
done

echo "Installing paced into $venv"
if command -v uv >/dev/null; then
    new_enough "$venv/bin/python" || { rm -rf "$venv" && uv venv --quiet --no-project --python "$(find_python || echo '>=3.11')" "$venv"; }
    uv pip install --quiet --python "$venv/bin/python" --reinstall-package paced-daemon "$checkout"
else
    python=$(find_python) || fail 'paced needs Python 3.11 or later, and there is none on PATH.'
    new_enough "$venv/bin/python" || "$python" -m venv --clear --without-pip "$venv"
    # Debian and Ubuntu ship Python without ensurepip; a pip from outside will do.
    if "$venv/bin/python" -m pip --version >/dev/null 2>&1 || "$venv/bin/python" -m ensurepip >/dev/null 2>&1; then
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$checkout"
    elif "$python" -m pip --version >/dev/null 2>&1; then
        "$python" -m pip --python "$venv/bin/python" install --quiet --disable-pip-version-check "$checkout"
    else
        fail "$python has neither ensurepip nor pip. Install python3-venv or uv, and run this again."
    fi
fi

mkdir -p "$bin"
ln -sf "$venv/bin/paced" "$venv/bin/paced-client" "$bin/"
echo "Linked paced and paced-client into $bin"

status=0
"$venv/bin/paced" setup ${1:+--yes} || status=$?
on_path "$bin" || printf '\n%s is not on your PATH. Add this to your shell profile:\n  %s\n' "$bin" 'export PATH="$HOME/.local/bin:$PATH"'
exit "$status"
