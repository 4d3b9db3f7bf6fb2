"""Plans `paced uninstall`: the inverse of setup, for one Claude config folder.

The launcher, the plugin's copy and the service are shared, and go with the last folder that uses them.
"""

import contextlib
import shutil
from functools import partial
from pathlib import Path

import msgspec

from paced.core.jobs.record import JobError, Switches
from paced.install import launcher, layout, plugin, probe, record, service, settings, status_line
from paced.install.steps import Plan, Step
from paced.install.units import UNITS
from paced.store import files, job_db
from paced_client import api, earlier, launch, paths


def plan_uninstall() -> Plan:
    plan = Plan()
    claude_dir = layout.claude_dir()
    installed, others = record.load(claude_dir), record.others(claude_dir)
    data = settings.load(layout.settings_file()).data
    route = probe.trace(status_line.command(data))
    launcher_in_use = _plan_status_line(plan, installed, others, route)
    is_saved_elsewhere = _is_saved_elsewhere(installed, data, route)
    _plan_plugin(plan, claude_dir)
    if others:
        folders = ", ".join(other.claude_dir for other in others)
        plan.notes.append(f"The daemon and the launcher stay, for {folders}.")
        if is_saved_elsewhere and record.file(claude_dir).exists():
            heir = msgspec.structs.replace(others[0], was_displaced=True)
            title = "Note that another tool may still call the launcher"
            plan.steps.append(Step(title, partial(record.save, heir)))
    else:
        _plan_shared(plan)
        if not launcher_in_use:
            _plan_launcher(plan, is_saved_elsewhere, route)
    if record.file(claude_dir).exists() and not plan.by_hand:
        plan.steps.append(Step("Remove setup's record and empty folders", partial(_forget, installed)))
    if plan.steps and launch.is_remote():
        plan.notes.append(
            "The daemon is another machine's, so it and its holds stay. `paced status` says how to lift one."
        )
    elif plan.steps:
        plan.steps.insert(
            0, Step("Let held work go on, even into the reserve", partial(_release, bool(others)))
        )
        plan.notes.append(f"Your history in {paths.home()} and your configuration stay.")
    return plan


def _release(others_stay: bool) -> str | None:
    try:
        api.call("release", all=True, spend=True, own_directory=others_stay)
    except api.PacedError as error:  # a broken state folder must not keep paced installed
        return f"Holds could not be lifted, so restart any session that is held: {error}"
    return None


def _is_saved_elsewhere(installed: record.Record, data: settings.Data, route: probe.Route) -> bool:
    """Whether another tool calls paced's command on the way to the user's line, or may one day restore it."""
    is_ours = status_line.bridge(data) is not None
    if installed.was_displaced or route.bridges > is_ours:
        return True
    backup = installed.wiring and installed.wiring.backup
    wrapped = status_line.command(settings.load(Path(backup)).data) if backup else ""
    return bool(wrapped) and not is_ours and status_line.command(data) not in ("", wrapped)


def _plan_status_line(
    plan: Plan, installed: record.Record, others: list[record.Record], route: probe.Route
) -> bool:
    """Returns whether the status line will still run the launcher."""
    ours = status_line.bridge(settings.load(layout.settings_file()).data)
    recovered = route.recovered if ours and earlier.is_missing(ours.wrapped or "") else None
    change = _unwiring(installed.wiring, recovered)
    before = change.before
    if any(Path(other.claude_dir, "settings.json").resolve() == before.target for other in others):
        plan.notes.append(f"The status line stays, because another config folder shares {before.target}.")
        return True
    if change.needed and before.read_only:
        plan.by_hand.append(f"{settings.ReadOnlyError(change)}\nThen run `paced uninstall` again.")
        return True
    if change.needed:
        step = Step(
            f"Restore the status line in {before.path}",
            partial(_unwire, installed.wiring, recovered),
            change.diff(),
        )
        plan.steps.append(step)
    elif layout.LAUNCHER in status_line.command(before.data):
        plan.by_hand.append(
            f"Your own statusLine command in {before.path} runs paced-client, so the launcher stays. "
            "Take that out, then run `paced uninstall` again."
        )
        return True
    return False


def _unwiring(wiring: record.Wiring | None, recovered: str | None) -> settings.Change:
    original = settings.load(Path(wiring.backup)).text if wiring and wiring.backup else None
    created = bool(wiring and not wiring.backup)
    return status_line.plan_unwire(
        layout.settings_file(),
        original,
        created=created,
        added_refresh=bool(wiring and wiring.added_refresh),
        recovered=recovered,
    )


def _unwire(wiring: record.Wiring | None, recovered: str | None) -> str | None:
    change = settings.commit(partial(_unwiring, wiring, recovered))
    first = Path(wiring.backup) if wiring and wiring.backup else None
    if change.text != (settings.load(first).text if first else None):
        return f"Your later edits are kept. The settings as they just were are in {change.backup}"
    # The file is as it was before setup, so neither backup holds anything of the user's.
    for backup in filter(None, (first, change.backup)):
        backup.unlink(missing_ok=True)
    return None


def _plan_plugin(plan: Plan, claude_dir: Path) -> None:
    if plugin.is_linked(claude_dir) and not plugin.is_link_shared(claude_dir):
        link = plugin.link(claude_dir)
        if files.is_read_only(link.parent):
            plan.by_hand.append(f"{link.parent} is read-only. Remove {link} wherever that comes from.")
        else:
            plan.steps.append(Step(f"Remove the plugin's link {link}", link.unlink))
    if market := plugin.marketplace_copy(claude_dir):
        plan.notes.append(
            "The plugin came from a marketplace, and goes on pacing until you remove it: "
            f"claude plugin uninstall {market.id}"
        )


def _plan_shared(plan: Plan) -> None:
    with contextlib.suppress(JobError), job_db.reading() as jobs:  # a damaged queue starts nothing either
        if any(job.queued for job in jobs.live()) and not jobs.switches().paused:
            plan.steps.append(Step("Pause the queue; running jobs go on to their end", _pause_queue))
    manager = service.find()
    if manager:
        for unit in reversed(UNITS):
            if (file := manager.file(unit)).exists():
                plan.steps.append(Step(f"Remove the {manager.name} {file}", partial(manager.remove, unit)))
    else:
        plan.steps += [Step(f"Remove {path}", path.unlink) for path in service.files_in_home()]
    if launch.daemon_pid() and not launch.is_remote():
        plan.steps.append(Step("Stop the daemon", _stop))
    if (folder := layout.plugin_dir()).exists():
        plan.steps.append(Step(f"Remove {folder}", partial(shutil.rmtree, folder)))


def _plan_launcher(plan: Plan, is_saved_elsewhere: bool, route: probe.Route) -> None:
    script = layout.launcher_file()
    if is_saved_elsewhere and script.exists():
        if not launcher.is_stub(script):
            title = f"Replace {script} with a few lines of shell that only run your own status line"
            plan.steps.append(Step(title, partial(_leave_stub, route.recovered or "")))
        plan.notes.append(
            f"Another status-line tool has saved paced's command, so keep {script}. "
            "Once that tool is gone, `paced uninstall` removes it."
        )
    elif script.parent.exists():
        plan.steps.append(Step(f"Remove {script.parent}", partial(shutil.rmtree, script.parent)))


def _leave_stub(earlier_line: str) -> None:
    launcher.write_stub(layout.launcher_file(), earlier_line)
    layout.launcher_file().with_name("paced").unlink(missing_ok=True)


def _pause_queue() -> None:
    with job_db.writing() as jobs:
        jobs.save_switches(Switches(paused=True))


def _stop() -> str | None:
    launch.stop_daemon()
    pid = launch.daemon_pid()
    return f"The daemon has stalled and did not stop. Run `kill -9 {pid}`." if pid else None


def _forget(installed: record.Record) -> None:
    claude_dir = Path(installed.claude_dir)
    record.file(claude_dir).unlink(missing_ok=True)
    plugin_data = claude_dir / "plugins/data" / plugin.LINKED_ID.replace("@", "-")
    made = sorted(map(Path, installed.made_folders), reverse=True)
    for folder in [plugin_data, record.folder(), layout.data_dir(), *made]:
        with contextlib.suppress(OSError):  # not empty, or gone
            folder.rmdir()
    # The folders above the shared parts pass to an install that still uses them.
    for heir in record.others(claude_dir)[:1]:
        heir.made_folders += [str(folder) for folder in made if not folder.is_relative_to(claude_dir)]
        record.save(heir)
