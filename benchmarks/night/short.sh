#!/bin/sh
# One task under pueue: a worktree, Claude Code, the tests and a commit. Its arguments are NAME and PROMPT.
set -e
[ -d ~/trees/"$1" ] || git worktree add -b "night/$1" ~/trees/"$1"
cd ~/trees/"$1"
timeout "$TASK_S" claude -p "$2" --permission-mode acceptEdits </dev/null
timeout "$TESTS_S" pytest -q
git add -A
git commit -m "$1"
