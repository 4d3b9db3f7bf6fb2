"""The manual says what the product does."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_api_page_is_what_the_method_table_gives():
    assert (ROOT / "docs/api.md").read_text() == runpy.run_path(ROOT / "docs/make_api.py")["render"]()


def test_the_mods_answer_types_are_what_the_method_table_gives():
    written = (ROOT / "clients/plugin/hooks/answers.ts").read_text()
    assert written == runpy.run_path(ROOT / "docs/make_api.py")["render_answers"]()


def test_the_diagram_of_a_jobs_life_is_what_the_table_of_transitions_gives():
    drawn = runpy.run_path(ROOT / "docs/make_life.py")["render"]()
    assert (ROOT / "docs/architecture.md").read_text() == drawn and "verify --> work" in drawn


def anchors(page):
    found = []
    for heading in re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE):
        anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        found.append(f"{anchor}-1" if anchor in found else anchor)
    return found


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
