"""Checks of the daemon, its files, and the readings that reach it."""

import os
from pathlib import Path

from paced import __version__
from paced.core.config import ConfigError
from paced.doctor.finding import Finding, broken, ok, warning
from paced.shapes import Status
from paced.store import config_file, files, state_file
from paced.words.amounts import span
from paced_client import launch, paths, wire

RECENT_FAULT_S = 7 * 86400


def check_daemon(status: Status) -> Finding:
    if status.daemon and status.daemon.version != __version__:
        return warning(
            "another version",
            f"It is version {status.daemon.version}, and this is {__version__}.",
            "Run `paced setup`.",
        )
    if status.daemon:
        return ok(f"It answers: pid {status.daemon.pid}, up {span(status.now - status.daemon.started_at)}.")
    try:
        wire.ask_daemon("rpc.discover", {})
    except PermissionError:
        return warning(
            "its socket is blocked",
            "Its socket is blocked, as in Claude Code's Bash sandbox; answers come from the state file.",
            "Hooks and the status line run outside it. To check them, run `paced doctor` in a terminal.",
        )
    except OSError as error:
        return _unreachable(error)
    return warning(
        "it missed a call", "It missed one call and answered the next.", "Run `paced doctor` again."
    )


def _unreachable(error: OSError) -> Finding:
    if launch.is_remote():
        return broken(
            "the other machine does not answer",
            f"Nothing answers at {paths.socket_file()}.",
            "Restore the link to the daemon's machine.",
        )
    pid = launch.daemon_pid()
    if pid is None:
        return warning(
            "it is not running",
            "It is not running, so answers come from the state file.",
            "Start a Claude Code session, which launches it, or run `paced serve`.",
        )
    stalled = isinstance(error, TimeoutError | BlockingIOError)
    return broken(
        "it has stalled, or cannot be reached",
        f"It is running as pid {pid}, but " + ("has stalled." if stalled else f"cannot be reached: {error}."),
        f"Run `kill -9 {pid}`; the service or the next session starts another. Holds are kept.",
    )


def check_config(status: Status) -> Finding:
    try:
        config_file.load()
    except ConfigError as error:
        return broken(
            "the file is not valid", str(error), "Correct it. Until then the last good settings stay."
        )
    if status.daemon and status.daemon.config_error:
        return broken(
            "the daemon's file is not valid",
            status.daemon.config_error,
            "Correct the file that the daemon reads.",
        )
    path = paths.config_file()
    return ok(f"{path} is valid." if os.path.exists(path) else f"There is no {path}, so the defaults apply.")


def check_state_file(status: Status) -> Finding:
    home = Path(paths.home())
    try:
        stored = state_file.load(paths.state_file())
    except state_file.CorruptError as error:
        return broken("damaged", f"{error}.", "Restart the daemon, which sets it aside and starts afresh.")
    except state_file.NewerFormatError as error:
        return broken("a newer format", f"{error}.", "Upgrade paced, or move that file away.")
    if home.exists() and home.stat().st_mode & 0o077:
        return warning("open to other users", f"Other users can look into {home}.", "Give it mode 700.")
    if files.is_read_only(home):
        return warning(
            "read-only", f"{home} cannot be written from here.", "Outside a sandbox, make it writable."
        )
    return ok(f"{paths.state_file()} " + ("is sound." if stored else "has not been written yet."))


def check_reading(status: Status) -> Finding:
    prompt = "Send a prompt in a Claude Code session."
    if not status.windows and any(account.windows for account in status.accounts):
        return warning(
            "only for another account",
            "Readings have arrived only for another account.",
            f"{prompt} If it is the same subscription, set one PACED_ACCOUNT in every folder and machine.",
        )
    if not status.windows:
        return warning(
            "none has arrived",
            "No reading has arrived for the current windows.",
            f"{prompt} Only a subscription reports usage; an API key or a cloud provider does not.",
        )
    if skew_s := status.clock_skew_s:
        return warning(
            "the clock is wrong",
            f"This machine's clock is {span(abs(skew_s))} {'behind' if skew_s > 0 else 'ahead of'} the service's.",
            "Set the clock right. Until then paced allows for the difference.",
        )
    newest = min(status.windows.values(), key=lambda window: window.age_s)
    detail = f"The last reading is {span(newest.age_s)} old."
    return warning("stale", detail, prompt) if newest.stale else ok(detail)


def check_sessions(status: Status) -> Finding:
    live = [session for session in status.sessions if session.state != "ended"]
    if unmetered := [session.id[:8] for session in live if session.subscription and not session.metered]:
        return warning(
            "some are unmetered",
            f"These headless sessions are unmetered, since without the mod they bring no readings: {', '.join(unmetered)}.",
            "Update Claude Code, and check that no managed setting blocks mods.",
        )
    if unseeing := [session.id[:8] for session in status.sessions if session.sees_headers is False]:
        return warning(
            "some cannot see headers",
            f"The mod cannot see response headers in these sessions: {', '.join(unseeing)}. So paced cannot see a "
            "model's own week, paid credits, what a refusal names or the service's clock, and it sends no checks.",
            "Update Claude Code, unless paced has just been upgraded: then the session's next reply clears this. "
            "A Team or Enterprise plan, or managed settings, always hide them. Holds, advice and budgets still work.",
        )
    outside = sum(not session.subscription for session in live)
    return ok(
        f"{len(live)} open" + (f", {outside} outside the subscription and not paced." if outside else ".")
    )


def check_headers(status: Status) -> Finding:
    if unknown := status.daemon.unknown_headers if status.daemon else []:
        return warning(
            "some are unknown",
            f"The service has sent limit headers that paced does not know: {', '.join(unknown)}.",
            "Upgrade paced. If they are still unknown, send its maintainers what `paced doctor --report` prints.",
        )
    return ok("Every limit header that has come is known.")


def check_stopped(status: Status) -> Finding:
    stopped = [(each, each.hold) for each in status.sessions if each.state == "stopped" and each.hold]
    if not stopped:
        return ok("No session is left stopped.")
    by_why: dict[str, list[str]] = {}
    for session, hold in stopped:
        by_why.setdefault(hold.why, []).append(session.id[:8])
    return warning(
        "some sessions are stopped",
        " ".join(f"{', '.join(ids)}: {why}." for why, ids in by_why.items()),
        f"Resume with {', '.join(f'`{session.resume}`' for session, _ in stopped)}.",
    )


def check_faults(status: Status) -> Finding:
    found = [
        f"{fault.place}, {span(status.now - fault.at)} ago: {fault.message}."
        for fault in (status.daemon.faults if status.daemon else [])
    ]
    fixes = ["Mend the cause; a restart of the daemon clears its list."] if found else []
    trace = Path(paths.fault_file())
    if trace.exists() and status.now - trace.stat().st_mtime < RECENT_FAULT_S:
        found.append(trace.read_text(errors="replace").partition("\n")[0] + ".")
        fixes.append(f"Report the trace in {trace}, then delete it.")
    return warning("some are recorded", " ".join(found), " ".join(fixes)) if found else ok("None recorded.")
