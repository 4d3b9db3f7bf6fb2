"""The harness's walk through a folder that changes under it."""

import shutil

from tests.harness.folders import survey


def test_what_vanishes_during_a_survey_is_passed_over(tmp_path):
    (tmp_path / "clone/refs").mkdir(parents=True)
    (tmp_path / "state.tmp").write_text("half")
    (tmp_path / "state.json").write_text("whole")

    def look(path):
        shutil.rmtree(tmp_path / "clone", ignore_errors=True)
        (tmp_path / "state.tmp").unlink(missing_ok=True)
        return path.read_text()

    assert survey(tmp_path, look) == {tmp_path / "state.json": "whole"}
