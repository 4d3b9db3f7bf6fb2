#!/bin/sh
# As short.sh, but it goes on in its conversation after any error, and shows a failure of the tests to the model once.
set -e
ask() {
    until timeout "$TASK_S" claude -p "$1" --continue --permission-mode acceptEdits </dev/null; do
        sleep "$PAUSE_S"
    done
}
[ -d ~/trees/"$1" ] || git worktree add -b "night/$1" ~/trees/"$1"
cd ~/trees/"$1"
ask "$2"
if ! output=$(timeout "$TESTS_S" pytest -q 2>&1); then
    ask "The tests fail or hang. Mend that: $output"
    timeout "$TESTS_S" pytest -q
fi
git add -A
git commit -m "$1"
