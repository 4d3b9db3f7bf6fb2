"""Makes top.svg from the real `paced top` and status line, fed by a made-up fleet.

python docs/img/make_top.py            # writes the picture
python docs/img/make_top.py --live     # runs `paced top` on the same fleet, in this terminal
"""

import io
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from paced.claude import environment
from paced.core import events, machine
from paced.core.windows import FIVE_HOUR, SEVEN_DAY, Reading
from paced.store import state_file
from paced_client import api

COLUMNS = 120
HOUR, DAY = 3600, 86400
PCT_PER_USD, WEEKLY_SHARE = 1.6, 0.115
# id, title, whether a person attends it, how often it spends, and its own reserve
FLEET = (
    ("3f9c1a7e", "Fix the checkout race", True, 0.30, ""),
    ("b82d04c9", "Migrate tests to pytest", False, 0.50, ""),
    ("71e5fd20", "Review open pull requests", False, 0.22, ""),
    ("c40a9b13", "Draft the release notes", True, 0.08, ""),
    ("e6178f5b", "Nightly docstring sweep", False, 0.10, "40"),
)
THEME = TerminalTheme(
    (24, 26, 32), (214, 218, 226),
    [(24, 26, 32), (235, 111, 111), (134, 204, 130), (230, 192, 110), (110, 165, 235), (190, 145, 230),
     (90, 205, 215), (214, 218, 226)],
    [(125, 132, 148), (235, 111, 111), (134, 204, 130), (230, 192, 110), (110, 165, 235), (190, 145, 230),
     (90, 205, 215), (255, 255, 255)],
)  # fmt: skip
# rich's own template fetches a web font.
TEMPLATE = """<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font-family: "DejaVu Sans Mono", Menlo, Consolas, monospace; font-size: {char_height}px; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}<g class="{unique_id}-matrix">{matrix}</g></g>
</svg>
"""


def session_env(home, session, attended, reserve):
    env = {"HOME": home, "CLAUDE_CODE_SESSION_ID": session, "PACED_RESERVE": reserve}
    return env | {"CLAUDE_CODE_SESSION_ATTENDED": str(int(attended))}


def live_through_a_week(home, now):
    """Runs the fleet's past through the core, into the state file. Returns each session's last payload."""
    rng, stored, payloads = random.Random(4), state_file.Stored(), {}
    costs, week_pct, week_resets_at = dict.fromkeys(FLEET, 0.0), 0.0, now + 3.2 * DAY
    for opened_at in (now - hours * HOUR for hours in (80, 74, 52, 31, 25, 3)):
        used_pct, busy = 0.0, 1.0
        for minute in range(min(300, int(now - opened_at) // 60)):
            busy = rng.choice((0.3, 0.8, 1.6)) if minute % 20 == 0 else busy
            for member in FLEET:
                session, _, attended, often, reserve = member
                if (rng.random() > often * busy and minute) or (reserve and used_pct > 100 - int(reserve)):
                    continue
                usd = rng.uniform(0.05, 0.3) * (1.1 if now - opened_at < 5 * HOUR else 0.8)
                used_pct += usd * PCT_PER_USD
                week_pct += usd * PCT_PER_USD * WEEKLY_SHARE
                costs[member] += usd
                readings = {
                    FIVE_HOUR: Reading(int(used_pct), opened_at + 5 * HOUR),
                    SEVEN_DAY: Reading(int(week_pct), week_resets_at),
                }
                env = session_env(home, session, attended, reserve)
                caller = environment.identify(env, stored.config, session, None).caller
                push = events.Push(caller, readings, costs[member], has_windows=True)
                machine.step(stored.state, push, stored.config, opened_at + 60 * minute + FLEET.index(member))
    for member in FLEET:
        payloads[member] = {
            "session_id": member[0],
            "session_name": member[1],
            "cost": {"total_cost_usd": costs[member] + 0.1 * (member[3] > 0.2)},
            "rate_limits": {
                name: {"used_percentage": each.used_pct, "resets_at": each.resets_at}
                for name, each in readings.items()
            },
            "model": {"display_name": "Opus"},
            "context_window": {"used_percentage": 42},
        }
    Path(home, "state.json").write_bytes(state_file.encode(stored))
    return payloads


def run(env, *argv, stdin=""):
    done = subprocess.run(argv, env=env, input=stdin, capture_output=True, text=True, timeout=60, check=True)
    return done.stdout


def main():
    scripts, now = Path(sys.executable).parent, time.time() // 60 * 60
    with tempfile.TemporaryDirectory() as home:
        os.environ["PACED_HOME"] = home
        os.environ.pop("PACED_SOCKET", None)
        env = {"HOME": home, "PACED_HOME": home, "TERM": os.environ.get("TERM", "xterm"), "LANG": "C.UTF-8"}
        payloads = live_through_a_week(home, now)
        daemon = subprocess.Popen([scripts / "paced", "serve"], env=env, stderr=subprocess.PIPE, text=True)
        try:
            next(line for line in daemon.stderr if "daemon.started" in line)
            for (session, _, attended, _, reserve), payload in payloads.items():
                own = session_env(home, session, attended, reserve)
                api.ask_daemon("push", {"env": own, "payload": payload})
                hook = {"session_id": session, "hook_event_name": "PreToolUse", "tool_name": "Read"}
                if attended:
                    hook = {"session_id": session, "hook_event_name": "UserPromptSubmit", "prompt": "go on"}
                if session != FLEET[3][0]:
                    api.ask_daemon("hook", {"env": own, "payload": hook})
            if "--live" in sys.argv:
                subprocess.run([scripts / "paced", "top"], env=env)
                return
            env |= {"TERM": "xterm-256color", "FORCE_COLOR": "1", "COLUMNS": str(COLUMNS)}
            line = run(env, scripts / "paced-client", "bridge", stdin=json.dumps(payloads[FLEET[0]]))
            top = run(env, scripts / "paced", "top", "--once")
        finally:
            daemon.terminate()
            daemon.communicate(timeout=60)
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    console.print(Text("$ paced top", "dim"), Text.from_ansi(top.rstrip()), sep="\n")
    console.print(Text("\nThe status line, in each session:", "dim"), Text.from_ansi(line.rstrip()), sep="\n")
    picture = console.export_svg(title="", theme=THEME, code_format=TEMPLATE, unique_id="top")
    Path(__file__).with_name("top.svg").write_text(picture, encoding="utf-8")


if __name__ == "__main__":
    main()
