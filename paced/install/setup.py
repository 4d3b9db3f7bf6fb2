"""Plans `paced setup`: only the steps that are not already done."""

import os
import subprocess
import sysconfig
from functools import partial
from pathlib import Path

from paced import __version__
from paced.install import launcher, layout, plugin, probe, record, service, settings, status_line
from paced.install.steps import InstallError, Plan, Step
from paced.install.units import DAEMON, UNITS, Unit
from paced.store import files
from paced_client import api, launch, paths


def plan_feed() -> Plan:
    """The launcher and the status line: all that a plugin from a marketplace lacks."""
    plan = Plan()
    change = settings.plan(layout.settings_file(), status_line.wire)
    _require_importable()
    if not record.file(layout.claude_dir()).exists():
        plan.steps.append(Step(f"Keep a record for uninstall in {record.folder()}", _start_record))
    script, data = layout.launcher_file(), change.before.data
    is_current = launcher.is_current(script) and _points(_paced_link(), _paced_script())
    if not is_current or launcher.has_given_notice(script):
        plan.steps.append(Step(f"Write the launcher {script}", _write_launcher))
    if change.needed and not status_line.bridge(data) and probe.trace(status_line.command(data)).bridges:
        plan.notes.append(
            "Your status line stays as it is, because the tool that it runs already calls paced."
        )
    elif change.needed and change.before.read_only:
        plan.by_hand.append(str(settings.ReadOnlyError(change)))
    elif change.needed:
        wraps = status_line.command(data) and not status_line.bridge(data)
        action = "Wrap your status line, which will look the same," if wraps else "Set the status line"
        plan.steps.append(Step(f"{action} in {change.before.path}", _wire, change.diff()))
    return plan


def plan_setup() -> Plan:
    plan = plan_feed()
    if script := launcher.slow_script():
        plan.steps.append(
            Step(f"Put the launcher, which starts faster, at {script}", partial(launcher.write, script))
        )
    # The daemon goes first: it can read an older mod's calls, but an older daemon cannot read the new mod's.
    _plan_units(plan)
    _plan_plugin(plan)
    return plan


def _require_importable() -> None:
    # The launcher and the service run Python isolated, which hides PYTHONPATH and `pip install --user`.
    probe = subprocess.run(
        [layout.interpreter(), "-I", "-c", "import paced"], capture_output=True, timeout=60
    )
    if probe.returncode:
        raise InstallError(
            f"paced is not installed in the environment of {layout.interpreter()}, so the daemon could not "
            "start. Install it with ./install.sh, `uv tool install .` or `pipx install .`."
        )


def _start_record() -> None:
    claude_dir = layout.claude_dir()
    needed = [plugin.link(claude_dir), layout.data_dir()]
    made = {folder for path in needed for folder in path.parents if not folder.exists()}
    started = record.Record(str(claude_dir), None, sorted(map(str, made)), layout.source_digest())
    for other in record.others(claude_dir):
        if Path(other.claude_dir, "settings.json").resolve() == layout.settings_file().resolve():
            started.wiring = other.wiring
    claude_dir.mkdir(0o700, parents=True, exist_ok=True)
    record.save(started)


def _paced_script() -> Path:
    return Path(sysconfig.get_path("scripts"), "paced")


def _paced_link() -> Path:
    """Lets the plugin's script find `paced` under a bare PATH."""
    return layout.launcher_file().with_name("paced")


def _points(link: Path, target: Path) -> bool:
    return link.is_symlink() and link.readlink() == target


def _write_launcher() -> None:
    launcher.write(layout.launcher_file())
    files.replace_link(_paced_link(), _paced_script())


def _wire() -> str | None:
    change = settings.apply(layout.settings_file(), status_line.wire)
    before = change.before.data
    if change.needed and not status_line.bridge(before):
        installed = record.load(layout.claude_dir())
        installed.was_displaced |= bool(installed.wiring and status_line.command(before))
        installed.wiring = record.Wiring(
            backup=str(change.backup) if change.backup else None,
            added_refresh="refreshInterval" not in settings.table(before, "statusLine"),
        )
        record.save(installed)
    return f"Your earlier settings are in {change.backup}" if change.backup else None


def _plan_plugin(plan: Plan) -> None:
    claude_dir, copy = layout.claude_dir(), layout.plugin_dir()
    link = plugin.link(claude_dir)
    market = plugin.marketplace_copy(claude_dir)
    # Another config folder may be using the copy, even if this one does not.
    is_current = plugin.is_current(copy) and not launcher.has_given_notice(copy / plugin.SCRIPT)
    if (not market or copy.exists()) and not is_current:
        plan.steps.append(Step(f"Copy the plugin to {copy}", partial(plugin.write_copy, copy)))
    if market:
        plan.notes.append(f"The plugin is installed from a marketplace, as {market.id}, and stays so.")
        if plugin.is_linked(claude_dir) and not plugin.is_link_shared(claude_dir):
            plan.steps.append(Step(f"Remove the second copy's link {link}", link.unlink))
    elif os.path.lexists(link) and not plugin.is_linked(claude_dir):
        raise InstallError(f"{link} is in the way of the plugin. Move it, and run `paced setup` again.")
    elif not _points(link, copy):
        if files.is_read_only(link.parent):
            plan.by_hand.append(f"{link.parent} is read-only. To load the plugin, link {link} to {copy}")
        else:
            title = f"Load the plugin in Claude Code, by a link at {link}"
            plan.steps.append(Step(title, partial(files.replace_link, link, copy)))


def _plan_units(plan: Plan) -> None:
    if launch.is_remote():
        plan.notes.append(f"{paths.socket_file()} leads to another machine's daemon, so none is set up here.")
        return
    manager = service.find()
    is_rebuilt = record.load(layout.claude_dir()).source_digest not in (None, layout.source_digest())
    if not manager:
        plan.notes.append(
            "No systemd user manager or launchd serves this home, so no service is installed. "
            "A session's start launches the daemon."
        )
        _plan_daemon(plan, None, is_rebuilt, is_new=False)
    else:
        for unit in UNITS:
            if is_new := not (service.is_current(manager, unit) and manager.is_enabled(unit)):
                title = f"Install the {manager.name} {manager.file(unit)}"
                plan.steps.append(Step(title, partial(_install, manager, unit)))
            if unit == DAEMON:
                _plan_daemon(plan, manager, is_rebuilt, is_new)
            else:
                _plan_start(plan, manager, unit, is_changed=is_new or is_rebuilt)
    if is_rebuilt:
        plan.steps.append(Step("Record this build as set up", _record_build))


def _plan_start(plan: Plan, manager: service.Manager, unit: Unit, is_changed: bool) -> None:
    state = manager.state(unit)
    if is_changed or state.has_failed or (unit.stays_up and not state.pid):
        title = f"{'Restart' if state.pid else 'Start'} the {unit.role}"
        plan.steps.append(Step(title, partial(manager.restart, unit)))


def _plan_daemon(plan: Plan, manager: service.Manager | None, is_rebuilt: bool, is_new: bool) -> None:
    """Unlike the other units, the daemon says which version it is, and may be running without its manager."""
    daemon = api.call("status")["daemon"]
    start = partial(_start_daemon, manager)
    if not daemon:
        if pid := launch.daemon_pid():
            plan.notes.append(
                f"The daemon (pid {pid}) is kept, but does not answer here; see `paced doctor`."
            )
        elif manager:
            plan.steps.append(Step("Start the daemon", start))
    elif daemon["version"] != __version__ or is_rebuilt:
        newer = "a new build" if daemon["version"] == __version__ else __version__
        title = f"Restart the daemon, from {daemon['version']} to {newer}; held work stays held"
        plan.steps.append(Step(title, start))
    elif manager and (is_new or manager.state(DAEMON).pid != daemon["pid"]):
        plan.steps.append(Step(f"Restart the daemon under the {manager.name}; held work stays held", start))
    else:
        plan.notes.append(f"The daemon that is running (pid {daemon['pid']}) is kept.")


def _record_build() -> None:
    installed = record.load(layout.claude_dir())
    installed.source_digest = layout.source_digest()
    record.save(installed)


def _install(manager: service.Manager, unit: Unit) -> None:
    installed = record.load(layout.claude_dir())
    installed.made_folders += [str(folder) for folder in manager.file(unit).parents if not folder.exists()]
    record.save(installed)
    manager.install(unit)


def _start_daemon(manager: service.Manager | None) -> None:
    launch.stop_daemon()
    if manager:
        manager.restart(DAEMON)
    if not (launch.wait_for_daemon() if manager else launch.ensure_daemon()):
        raise InstallError("The daemon did not start. Run `paced serve` to see why.")
