"""The install record and the context ledger, as 0.1.0 wrote them with every field set, still open whole."""

import json
from pathlib import Path

import msgspec

from paced.context import ledger
from paced.install import record
from paced.store import files

FORMATS = Path(__file__).parents[1] / "formats"


def test_no_field_of_an_install_record_is_lost_when_it_is_read_and_saved(here):
    sample = (FORMATS / "install-1-every-field.json").read_bytes()
    file = here.data / "installs/d1c0b5410b1d771c.json"  # the name that 0.1.0 gave it
    files.replace(file, sample)
    claude_dir = Path("/home/user/.claude")
    if claude_dir.resolve() != claude_dir:  # on macOS, /home is a link, and the name follows it
        file = file.rename(record.file(claude_dir))
    record.save(record.load(claude_dir))
    assert record.file(claude_dir) == file
    assert json.loads(file.read_bytes()).items() >= json.loads(sample).items()


def test_no_field_of_a_ledger_is_lost_when_it_is_read_and_added_to(here):
    sample = (FORMATS / "context-ledger-1-every-field.jsonl").read_bytes()
    file = here.paced_home / "context/9dad1e4e08b0b11c.jsonl"
    files.replace(file, sample)
    project = Path("/home/user/project")
    if project.resolve() != project:
        file.rename(ledger.path_of(project))
    ledger.add(project, ledger.read(project)[0][0])
    entries, damaged = ledger.read(project)
    written = [json.loads(line) for line in sample.splitlines() if line]
    assert damaged == 0
    for entry, original in zip(entries, [*written, written[0]], strict=True):
        assert json.loads(msgspec.json.encode(entry)).items() >= original.items()
