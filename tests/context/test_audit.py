import pytest

from paced.claude import payloads
from paced.context import probe, share, snapshot
from paced.context.share import Estimate
from paced.context.snapshot import Item
from paced.shapes import RatesView
from tests.harness import is_running, wait_until
from tests.harness.prices import PRICES

TABLE = """## Context Usage

**Model:** claude-sonnet-5-6  
**Tokens:** 14.6k / 1m (1%)

### Estimated usage by category

| Category | Tokens | Percentage |
|----------|--------|------------|
| System tools | 8.3k | 2.1% |
| MCP tools (deferred) | 182 | 0.0% |
| Free space | 952.4k | 88.1% |
| Autocompact buffer | 33k | 8.3% |

### Memory Files

| Type | Path | Tokens |
|------|------|--------|
| Project | /my work/a|b/CLAUDE.md | 21 |

### Skills

| Skill | Source | Tokens |
|-------|--------|--------|
| demo | Project | < 20 |
| dataviz | Built-in | ~480 |"""  # noqa: W291


def savings(report):
    return {tool["name"]: tool["saves_tokens"] for tool in report["tools"]}


def test_tools_are_ranked_with_deferred_ones_last(project):
    report = project.json("audit")
    assert [(tool["name"], tool["effect"], tool["deferred"]) for tool in report["tools"]] == [
        ("Workflow", "removes_weight", False),
        ("ScheduleWakeup", "removes_weight", False),
        ("Bash", "removes_weight", False),
        ("Read", "removes_weight", False),
        ("Stubborn", "cannot_remove", False),
        ("Monitor", "saves_nothing", True),
    ]
    assert (report["total_tokens"], report["drift_tokens"]) == (6200, 0)


def test_named_tools_alone_are_measured_however_they_are_typed(project):
    assert savings(project.json("audit", "--tool", "read, Workflow", "--tool", "Read")) == {
        "Workflow": 1500,
        "Read": 400,
    }
    assert sorted(project.runs()) == [[], [], ["Read"], ["Workflow"]]


def test_an_unknown_tool_is_refused_with_the_list(project):
    result = project.run("audit", "--tool", "Workfow")
    assert result.exit_code == 1
    assert "'Workfow'" in result.stderr and "Stubborn, Workflow" in result.stderr


@pytest.mark.parametrize(
    ("fault", "reason"), [("uncounted", "429 slow down"), ("crash", "cheese"), ("update", "version differs")]
)
def test_one_bad_run_loses_that_figure_alone(project, fault, reason):
    project.fault(fault, tool="Read")
    report = project.json("audit", "--tool", "Read,Workflow")
    assert savings(report) == {"Workflow": 1500, "Read": None}
    assert reason in report["tools"][1]["note"]


def test_a_lasting_fault_ends_the_runs_early(project):
    project.fault("uncounted", from_run=2)
    report = project.json("audit")
    assert set(savings(report).values()) == {None}
    assert len(project.runs()) <= 6


def test_a_session_that_changes_during_the_audit_is_reported(project):
    project.fault("drift", from_run=2)
    assert "moved by +70 tokens" in project.run("audit", "--tool", "Read").stdout


@pytest.mark.parametrize(
    ("fault", "cause", "remedy"),
    [
        ("crash", "out of cheese", "--binary"),
        ("shape", "totalTokens", "--binary"),
        ("uncounted", "could not count tokens", "signed in"),
    ],
)
def test_without_true_figures_there_is_an_error_and_no_number(project, fault, cause, remedy):
    project.fault(fault)
    result = project.run("audit", "--json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert cause in result.stderr and remedy in result.stderr


def test_a_probe_that_hangs_is_ended_with_its_children(project, monkeypatch):
    monkeypatch.setattr(probe, "RUN_TIMEOUT_S", 1.5)
    project.fault("hang")
    assert "no answer in 1.5 s" in project.run("audit").stderr
    wait_until(lambda: not is_running(int((project.folder / "child.pid").read_text())))


def test_a_missing_binary_is_named(project):
    assert "nowhere/claude is not an executable" in project.run("audit", "--binary", "nowhere/claude").stderr


def test_no_line_is_padded(project):
    lines = project.run("audit", "--tool", "Read").stdout.splitlines()
    assert len(lines) > 5 and lines == [line.rstrip() for line in lines]


def test_names_stay_text_in_the_terminal(project):
    assert "/p/[red]CLAUDE.md" in project.run("audit", "--tool", "Read").stdout


def test_the_rounded_table_is_read():
    figures = snapshot.from_markdown(TABLE)
    assert (figures.precision, figures.total_tokens) == ("rounded", 14_600)
    assert figures.categories == [
        Item("System tools", 8300),
        Item("MCP tools (deferred)", 182, deferred=True),
    ]
    assert figures.memory_files == [Item("/my work/a|b/CLAUDE.md", 21, "Project")]
    assert [skill.tokens for skill in figures.skills] == [20, 480]


@pytest.mark.parametrize(
    ("old", "new"),
    [("8.3k |", "8,3k |"), ("| Category", "| Kind"), ("by category", "by kind"), ("**Tokens", "")],
)
def test_a_table_of_another_shape_is_refused(old, new):
    with pytest.raises(ValueError):
        snapshot.from_markdown(TABLE.replace(old, new))


@pytest.mark.parametrize("model", PRICES)
def test_a_cache_read_weighs_what_its_model_charges(model):
    uncached, _, _, cached = PRICES[model]
    found = payloads.tokens({"cache_read_input_tokens": 1000, "model": model})
    assert payloads.list_tokens(found, model, 300) == pytest.approx(1000 * cached / uncached)


def test_a_saving_is_priced_as_a_cache_read():
    rates = RatesView(five_hour_pct_per_usd=2, usd_per_cached_token=3e-7, request_usd=0.03)
    assert share.estimate(2000, rates) == Estimate(2.0, 0.12, None)


@pytest.mark.parametrize(
    "rates", [RatesView(), RatesView(usd_per_cached_token=3e-7), RatesView(2, 0.2, None, 0.03)]
)
def test_there_is_no_estimate_until_enough_is_learned(rates):
    assert share.estimate(2000, rates) is None


def test_the_report_says_when_it_has_no_estimate(project):
    assert "No share of your window yet" in project.run("measure", "Workflow").stdout
