"""The installed copy of the Claude Code plugin, and how Claude Code comes to load it.

Claude Code loads a plugin that it finds in `skills/` of its config folder. A link there needs no
`claude` on PATH and no network, works from the first session, and is undone by removing it.
`claude plugin install` would detach a chain of links at settings.json and leave a registry entry.
"""

from dataclasses import dataclass
from pathlib import Path

from paced.install import launcher, layout, record, settings
from paced.store import files

LINKED_ID = "paced@skills-dir"
SCRIPT = Path("scripts/paced-client")
_MANIFEST = Path(".claude-plugin/plugin.json")


@dataclass(frozen=True)
class MarketplaceCopy:
    id: str
    version: str | None


def write_copy(folder: Path) -> None:
    """Make `folder` the plugin, with the fast launcher for its script. If it is already, write nothing.

    Each file is replaced by a rename, so running sessions never find one missing or half written.
    They reload the mod between turns, which leaves a held request held.
    """
    if not launcher.is_current(folder / SCRIPT) or launcher.has_given_notice(folder / SCRIPT):
        launcher.write(folder / SCRIPT)
    wanted = _wanted()
    # New files go first, since the changed ones may refer to them.
    for name in sorted(wanted, key=lambda name: (folder / name).exists()):
        if not files.holds(folder / name, wanted[name], 0o644):
            files.replace(folder / name, wanted[name], 0o644)
    for name in _contents(folder) - wanted.keys():
        (folder / name).unlink(missing_ok=True)


def is_current(folder: Path) -> bool:
    wanted = _wanted()
    return (
        launcher.is_current(folder / SCRIPT)
        and all(files.holds(folder / name, content, 0o644) for name, content in wanted.items())
        and _contents(folder) <= wanted.keys()
    )


def link(claude_dir: Path) -> Path:
    return claude_dir / "skills" / "paced"


def is_linked(claude_dir: Path) -> bool:
    # By its ending, so that a link synced from another machine's home is still known as paced's.
    path = link(claude_dir)
    return path.is_symlink() and path.readlink().match(f"{layout.DATA_DIR}/plugin")


def is_link_shared(claude_dir: Path) -> bool:
    """Whether another config folder that is set up has the same skills folder."""
    skills = link(claude_dir).parent.resolve()
    return any(link(Path(other.claude_dir)).parent.resolve() == skills for other in record.others(claude_dir))


def marketplace_copy(claude_dir: Path) -> MarketplaceCopy | None:
    """The plugin as installed for this user from a marketplace, enabled or not."""
    registry = settings.load(claude_dir / "plugins" / "installed_plugins.json").data
    for plugin_id, entries in settings.table(registry, "plugins").items():
        if plugin_id.startswith("paced@") and isinstance(entries, list):
            for entry in entries:
                if isinstance(entry, dict) and entry.get("scope") == "user":
                    return MarketplaceCopy(plugin_id, entry.get("version"))
    return None


def _wanted() -> dict[Path, bytes]:
    source = layout.shipped("clients/plugin")
    return {name: (source / name).read_bytes() for name in [*sorted(_contents(source)), _MANIFEST]}


def _contents(plugin: Path) -> set[Path]:
    """The files in the folders that the plugin ships. Claude Code writes files of its own beside those."""
    folders = [folder.name for folder in layout.shipped("clients/plugin").glob("[!.]*/")]
    # A hidden file may be the draft of another process that is writing the same copy.
    found = (path for folder in folders for path in (plugin / folder).rglob("[!.]*"))
    return {path.relative_to(plugin) for path in found if path.is_file()} - {SCRIPT}
