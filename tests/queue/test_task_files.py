"""Files of tasks, as people write them."""

import pytest

from paced.core.jobs.record import JobError
from paced.jobs import task_file
from paced.words.briefs import FROM_A_FILE

TASKS = ["Fix the café's $(bug)", "Add tests"]


def read(text):
    return task_file.read(text.encode(), "tasks.md")


def own(text):
    """Each task, without its context."""
    return [each.partition(FROM_A_FILE)[0] for each in read(text).prompts]


@pytest.mark.parametrize(
    "text",
    [
        "{0}\n{1}\n",
        "\ufeff{0}\r\n\r\n  {1}  \r\n\x1a",
        "{0}\r{1}",
        "# Weekend\n\n{0}\n{1}\n\n---\n",
        "Weekend\n=======\n- {0}\n- {1}",
        "To do\n---\n- {0}\n- {1}",
        "* {0}\n\n\n+ {1}\n",
        "1. {0}\n## Later\n2) {1}\n",
        "    - {0}\n    - {1}\n",
        "•\t{0}\n•\t{1}\n",
        "-{0}\n-\xa0{1}\n-\n",
        "#\xa0Title\n\x1b[32m1.\xa0[]\xa0{0}\x1b[0m\n2.\xa0[\xa0]\xa0{1}",
        "- [ ] {0}\n- [x] Done already\n  - with a note\n- [ ] {1}\n",
        "[ ] {0}\n[X] Done already\n[ ] {1}\n",
        "☐ {0}\n☑ Done already\n☐ {1}\n",
        "- {0}\n- ✅ Done already\n- Done too (done)\n- {1}\n\n## Done\n- Long ago\n",
        "---\ntags:\n  - todo\n---\n- {0}\n- {1}\n<!--\n- Not now\n-->\n",
        "Parser\n  - {0}\nLexer\n  - {1}\n",
        "Things to do:\n- {0}\n- {1}\n\nNotes:\n- Deploy with care\n",
        "## {0}\n## {1}\n",
        "# A licence\n#\n# and its terms\n\n{0}\n{1}\n",
        "## How this file works\n- Tick what is done\n## Tasks\n- {0}\n- {1}\n",
        "## Parser\n{0}\n{1}\n",
        "## 1. The problem\nTabs are lost.\n## 2. Steps\n1. {0}\n2. {1}\n",
        "{0}\n\n==========\n\n{1}\n",
        "###Todo###\n{0}\n{1}\n",
        "- {0}\n- Old ✅ 2024-05-06\n- Older (done: see the log)\n- Oldest #Done\n- {1}\n",
        "## 1. High priority\n- {0}\n## 2. Low priority\n- {1}\n",
        "## 1.0 beta\n- {0}\n## 2.0 beta\n- {1}\n",
        "## 2024-05-06\n- {0}\n## 2024-05-07\n- {1}\n",
        "## Phase 1\n- [ ] {0}\n- [ ] {1}\n## Phase 2\n- [x] Old\n",
        "## Work\n- {0}\n- {1}\n# Success criteria by month\n- [ ] It is fast\n",
    ],
)
def test_a_file_gives_the_same_tasks_however_it_was_saved_or_typed(text):
    assert own(text.format(*TASKS)) == TASKS


def test_among_boxes_only_the_open_ones_are_tasks_and_the_rest_is_named():
    found = read("- [ ] Add tests\n- [x] Set up\n- a thought\n\n## Notes\n- Deploy: ./deploy.sh production\n")
    assert found.prompts == ["Add tests"]
    assert found.left_out == {"ticked item": [2], "note": [3, 6]}


@pytest.mark.parametrize(
    "text",
    [
        "- [-] Drop the tables",
        "- [~] Drop the tables\n  - [ ] and the views",
        "- [ ] ~~Rewrite it~~",
        "- [ ] **~~Rewrite it~~** not now",
        "- [ ] Port it\n  - [x] the lexer\n  - [x] the parser\n  - a note",
        "- Port it\n  - [x] the lexer",
        "## Out of scope\n- [ ] Rewrite it",
        "## ~~Rewrite it~~\n- [ ] in Rust",
        "### Task 1: Port it\n- [x] the lexer",
        "## Success criteria\n- [ ] It is fast",
    ],
)
def test_what_is_done_or_set_aside_is_no_task(text):
    assert own(f"## Now\n- [ ] Add tests\n\n{text}\n") == ["Add tests"]


@pytest.mark.parametrize("rule", ["\n---\n", "\n\n---\n\n", "\n----------\n", "\n***\n"])
def test_tasks_that_are_parted_by_rules_are_one_each(rule):
    tasks = [
        "Fix the lexer",
        "The parser drops tabs.\nKeep them.",
        "Add tests:\n- for tabs\n- for empty input",
    ]
    assert own(rule.join(tasks)) == own(rule.lstrip() + rule.join(tasks) + rule) == tasks


@pytest.mark.parametrize(
    "task",
    [
        "Drop the old table\n- only after the backup",
        "Clean the build with this\n```sh\nrm -rf build\n\n- not a task\n```",
        "Port it:\n- the lexer\n\n```sh\n- not a task\n```",
    ],
)
@pytest.mark.parametrize("indent", ["", "  ", "   ", "\t"])
def test_what_is_under_a_numbered_item_is_part_of_it_however_far_it_is_indented(task, indent):
    first, *rest = task.split("\n")
    text = "\n".join([f"1. {first}", *(indent + line for line in rest), "2. Add tests"])
    assert own(text) == [task, "Add tests"]


@pytest.mark.parametrize(
    ("text", "tasks"),
    [
        ("## Fix the lexer\nIt drops tabs.\nKeep them.\n", ["Fix the lexer\n\nIt drops tabs.\nKeep them."]),
        ("# Fix the lexer\n\nIt drops tabs.\n", ["Fix the lexer\n\nIt drops tabs."]),
        (
            "# Bugs\n## Der Lexer\nEr verliert Tabs.\n- Ziel: keine\n",
            ["Der Lexer\n\nEr verliert Tabs.\n- Ziel: keine"],
        ),
        (
            "Clean up\n```sh\nrm -rf build\n```\nAdd tests\n",
            ["Clean up\n```sh\nrm -rf build\n```", "Add tests"],
        ),
        (
            "Gather the helpers in one folder\nand mend the paths\n",
            ["Gather the helpers in one folder\nand mend the paths"],
        ),
        (
            "Fix the lexer:\n- tabs\n- quotes\n\nAdd tests\n",
            ["Fix the lexer:\n- tabs\n- quotes", "Add tests"],
        ),
        (
            "Drop the table.\nOnly after the backup.\nAdd tests\n",
            ["Drop the table.\nOnly after the backup.", "Add tests"],
        ),
        ("- [ ] Port it\n  - [x] lexer\n  - [ ] parser\n", ["Port it\n- [x] lexer\n- [ ] parser"]),
        ("* Metadata\n** in a file\n* Feeds\n", ["Metadata\n** in a file", "Feeds"]),
        (
            "# Plan\n### Task 1: Lexer\n- [ ] Step 1: test\n- [ ] Step 2: mend\n\n---\n### Task 2: Docs\nSay so.\n",
            ["Task 1: Lexer\n\n- [ ] Step 1: test\n- [ ] Step 2: mend", "Task 2: Docs\n\nSay so."],
        ),
        (
            "# Login times out\nAfter a minute.\n## Acceptance criteria\n- [ ] It lasts\n- [ ] It is tested\n",
            [
                "Login times out\n\nAfter a minute.\n## Acceptance criteria\n- [ ] It lasts\n- [ ] It is tested"
            ],
        ),
    ],
)
def test_a_task_keeps_all_that_belongs_to_it(text, tasks):
    assert own(text) == tasks


@pytest.mark.parametrize(
    ("first", "second", "body"),
    [
        ("1. Lexer", "2. Parser", "- Keep tabs\n- Test locally"),
        ("2.1 Lexer", "2.2 Parser", "- Keep tabs\n- Test locally"),
        ("Phase 0 - Lexer", "Phase 1 - Parser", "- Keep tabs\n- Acceptance: it builds"),
        ("Phase 1", "Phase 2", "### Tasks\n1. Keep tabs\n### Tests\n- [ ] Tabs show"),
        ("Step 1: Lexer", "Step 2: Parser", "- [ ] Read it\n- [ ] Mend what you found"),
        ("Lexer", "Parser", "- **File**: `a.c`\n- **Status**: Not done"),
        ("Task 1", "Task 2", "Answer with this:\n```yaml\nstatus: done\n```"),
        ("Task 1", "Task 2", "### Step 1\nRead it.\n### Step 2\nMend it."),
        ("Fix the lexer", "Fix the parser", "### Step 1\nRead it.\n### Step 2\nMend it."),
    ],
)
def test_a_part_of_a_plan_is_one_job(first, second, body):
    assert own(f"# Port\n## {first}\n{body}\n## {second}\n{body}\n") == [
        f"{first}\n\n{body}",
        f"{second}\n\n{body}",
    ]


def test_what_surrounds_a_plans_parts_is_context_unless_it_is_more_work():
    found = read(
        "# Port\n- Owner: me\n## 1. Where we are\n- Tabs are lost\n"
        "## 2. Phase 1\n### 2.1 Lexer\n- Keep tabs\n- Keep quotes\n### 2.2 Parser\n- Keep tabs\n- Keep quotes\n"
        "## Order of work\n1. The lexer first\n## Later\n- Add colours\n"
    )
    assert [each.partition("\n")[0] for each in found.prompts] == ["2.1 Lexer", "2.2 Parser", "Add colours"]
    assert (found.context_lines, found.left_out) == ([2, 3, 12], {})


@pytest.mark.parametrize("head", ["## {}", "**{}**: it drops tabs.", "- {}"])
def test_fields_belong_to_their_task_and_can_say_that_it_is_done(head):
    entries = (("Lexer", "✅ Done"), ("Parser", "Not done"))
    found = read(
        "".join(f"{head.format(name)}\n  - Owner: me\n  - Status: {state}\n\n" for name, state in entries)
    )
    (task,) = found.prompts
    assert "Parser" in task and "Status: Not done" in task and found.left_out == {"ticked item": [1]}


def test_a_task_that_is_written_twice_under_one_heading_is_added_once():
    found = read("## Lexer\n- [ ] Add tests\n- [ ] Add tests\n## Parser\n- [ ] Add tests\n")
    assert len(found.prompts) == 2 and found.left_out == {"repeated item": [3]}


def test_each_job_gets_its_own_headings_and_context_and_no_other_task():
    text = (
        "# Port\n\nUse tabs.\n\n## Constraints\n- No new library\n\n## Lexer\nIt is in lex.c.\n\n- [ ] Add tests\n\n"
        "## Parser\n- Errors\n  - [ ] Add tests\n\n## History\nIt began in 1999.\n"
    )
    found = read(text)
    lexer, parser = found.prompts
    assert "under “Port > Lexer”" in lexer and "under “Port > Parser > Errors”" in parser
    assert lexer.endswith("Use tabs.\n\n## Constraints\n- No new library\n\nIt is in lex.c.")
    assert parser.endswith("Use tabs.\n\n## Constraints\n- No new library")
    assert (found.context_lines, found.left_out) == ([3, 5, 9], {"note": [18]})


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        ("- café".encode("utf-16"), "not UTF-8"),
        ("- tea".encode("utf-16-le"), "not UTF-8"),
        ("- café".encode("cp1252"), "not UTF-8"),
        (b"x" * (task_file.MAX_BYTES + 1), "larger than the limit"),
    ],
    ids=["utf-16", "utf-16-le", "cp1252", "large"],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(raw, message):
    with pytest.raises(JobError, match=message):
        task_file.read(raw, "tasks.md")


def test_adding_a_file_again_adds_only_what_is_new_and_a_dry_run_adds_nothing(desk):
    desk("pause")
    desk.repository(
        {"tasks.md": "## Lexer\n- [ ] Add tests\n- [x] Old\n- [ ] Port it\n## Notes\n- Be kind\n"}
    )
    rehearsed = desk("add", "--from", "tasks.md", "--dry-run").stdout
    assert "Would add 2 jobs" in rehearsed and "│ Port it" in rehearsed and desk.jobs() == []
    assert desk("add", "--from", "tasks.md").stdout.startswith(
        "Added 2 jobs in project, each on its own branch from main. Left out 1 ticked item and 1 note (line 6).\n"
    )
    assert "2 tasks that the queue has already" in desk("add", "--from", "tasks.md").stdout
    desk.write(
        {"tasks.md": "## Parser\n- [ ] Add tests\n## Lexer\n- [ ] Add\n  tests\n## Later\n* [ ] Port it\n"}
    )
    (new,) = desk("add", "--json", "--from", "tasks.md").json()["jobs"]
    assert "under “Parser”" in desk("show", new["id"], "--json").json()["task"]
    elsewhere = desk.repository({}, desk.lab.home / "other")
    assert len(desk("add", "--json", "--from", "../project/tasks.md", cwd=elsewhere).json()["jobs"]) == 3


def test_tasks_in_order_each_start_from_the_work_of_the_one_before(desk):
    desk.repository()
    then = {"THEN": "open('steps', 'a').write(sys.argv[-1])"}
    jobs = desk(
        "add", "--json", "--in-order", "--from", "-", stdin_text="1. a\n2. b\n3. c\n", env=then
    ).json()["jobs"]
    assert desk.wait() == 0
    desk("merge", "--done")
    assert (desk.lab.project / "steps").read_text() == "abc" and len(jobs) == 3


def test_a_file_whose_tasks_are_all_ticked_adds_nothing_and_is_no_error(desk):
    ticked = {"stdin_text": "# Title\n- [x] done\n"}
    assert desk("add", "--from", "-", **ticked).stdout == "Added nothing. Left out 1 ticked item.\n"
    assert desk("add", "--from", "-", "--json", **ticked).json()["jobs"] == desk.jobs() == []
