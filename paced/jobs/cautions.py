"""What `add` warns of: a job that could not edit a file, and a runner that may not serve it well."""

import os
import pwd

from paced.claude.arguments import Arguments, is_claude
from paced.install import service, settings, units
from paced.jobs import layers, starter, variables
from paced.words import jobs as job_text

_WRITING_MODES = ("acceptEdits", "auto", "bypassPermissions")
_WRITING_TOOLS = ("Edit", "Write")


def may_edit(command: list[str]) -> bool:
    """Whether its mode or its rules let it change a file with nobody there to ask. A script is not judged."""
    if not is_claude(command[0]):
        return True
    arguments = Arguments.read(command[1:])
    in_force = layers.in_force(arguments, layers.given(arguments)[0])

    def rules(key: str, *options: str) -> list[str]:
        given = (value.replace(",", " ").split() for option in options for value in arguments.values(option))
        kept = (settings.table(data, "permissions").get(key) for _, data in in_force)
        return [str(rule) for each in (*given, *kept) if isinstance(each, list) for rule in each]

    if set(_WRITING_TOOLS) <= set(rules("deny", "--disallowedTools", "--disallowed-tools")):
        return False
    mode = (
        arguments.values("--permission-mode") or layers.setting(in_force, "permissions", "defaultMode")[:1]
    )[-1]
    if mode in _WRITING_MODES or arguments.has("--dangerously-skip-permissions", "--permission-prompt-tool"):
        return True
    allowed = rules("allow", "--allowedTools", "--allowed-tools")
    return mode != "plan" and any(rule.partition("(")[0] in _WRITING_TOOLS for rule in allowed)


def runner_warnings(with_notes: bool) -> list[str]:
    """How the runner differs from this shell and, `with_notes`, whether it would outlast a logout."""
    found, manager = [], service.owner(units.RUNNER)
    is_systemd = isinstance(manager, service.Systemd)
    if about := starter.about_the_runner():
        own, theirs = set(variables.logins()), set(about[1:])
        if missing := sorted(own - theirs):
            found.append(job_text.runner_lacks(missing, int(about[0]), is_systemd, manager is not None))
        if extra := sorted((theirs - own) - {"CLAUDE_CODE_OAUTH_TOKEN"}):
            found.append(job_text.runner_has(extra))
    if manager is None and not starter.is_running() and starter.would_be_logged_out():
        return [job_text.START_IN_A_SHELL]
    if not with_notes:
        return found
    if manager is None:
        found.append(job_text.NO_SERVICE)
    elif not is_systemd:
        found.append(job_text.LAUNCHD_LOGOUT)
    elif not _lingers():
        found.append(job_text.NO_LINGER)
    return found


def _lingers() -> bool:
    """Whether systemd keeps this user's services running through a logout."""
    return os.path.exists(f"/var/lib/systemd/linger/{pwd.getpwuid(os.getuid()).pw_name}")
