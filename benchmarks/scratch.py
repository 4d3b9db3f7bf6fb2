"""A daemon in a scratch home, and what to send it."""

import contextlib
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from paced.install import launcher

BEGAN_AT = int(time.time())


@dataclass
class Scratch:
    env: dict
    launcher: str
    socket: str
    pid: int


@contextlib.contextmanager
def daemon(python=sys.executable):
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        env = {"HOME": home, "PACED_HOME": f"{home}/state", "COLUMNS": "140", "LANG": "C.UTF-8"}
        launcher.write(Path(home, "paced-client"))
        argv = [python, "-I", "-m", "paced", "serve"]
        with subprocess.Popen(argv, env=env, stderr=subprocess.DEVNULL) as process:
            try:
                while not _is_listening(f"{home}/state/paced.sock"):
                    assert process.poll() is None, "the daemon did not start"
                    time.sleep(0.02)
                yield Scratch(env, f"{home}/paced-client", f"{home}/state/paced.sock", process.pid)
            finally:
                process.terminate()


def _is_listening(path):
    with socket.socket(socket.AF_UNIX) as connection:
        return connection.connect_ex(path) == 0


def status_payload(session, cost_usd, title="Refactor the parser"):
    """The shape and size of Claude Code's own."""
    tokens = {
        "input_tokens": 1000,
        "output_tokens": 200,
        "cache_creation_input_tokens": 500,
        "cache_read_input_tokens": 4000,
    }
    folder = "/home/user/project"
    return {
        "session_id": session, "session_name": title, "cwd": folder, "prompt_id": "0" * 36, "version": "2.1.358",
        "transcript_path": f"/home/user/.claude/projects/-home-user-project/{'0' * 36}.jsonl",
        "effort": {"level": "medium"}, "model": {"id": "claude-sonnet-5-6", "display_name": "Sonnet 5.6"},
        "workspace": {"current_dir": folder, "project_dir": folder, "added_dirs": []},
        "output_style": {"name": "default"}, "exceeds_200k_tokens": False, "fast_mode": False,
        "thinking": {"enabled": True},
        "cost": {"total_cost_usd": cost_usd, "total_duration_ms": 2810, "total_api_duration_ms": 152,
                 "total_lines_added": 0, "total_lines_removed": 0},
        "context_window": {"total_input_tokens": 5500, "total_output_tokens": 200, "context_window_size": 1000000,
                           "current_usage": tokens, "used_percentage": 1, "remaining_percentage": 99},
        "prompt_cache": {"warm": True, "caching_observed": True, "ttl": "1h", "expires_at": BEGAN_AT, "requests": 2,
                         "misses": 0, "expected_rebuilds": 0, "hit_ratio": 0.7272727272727273,
                         "cache_write_tokens": 1000, "miss_recache_tokens": 0, "last_miss_at": None,
                         "last_miss_cause": None, "miss_causes": {}, "recache_tokens_if_cold": 5500},
        "rate_limits": {"five_hour": {"used_percentage": 12, "resets_at": BEGAN_AT + 7200},
                        "seven_day": {"used_percentage": 30, "resets_at": BEGAN_AT + 300_000}},
    }  # fmt: skip
