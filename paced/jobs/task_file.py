"""Decides from a file's structure what its tasks are, what context each needs, and what is left out.

If the file has boxes, its tasks are the open ones. Otherwise they are its list items or, with no list, its lines.
A section that is itself a task, such as `## Fix the lexer` or `### Task 3`, is one job with all that is under it.
So is each numbered part of a plan, and the rest of such a plan is their context.
"""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from paced.core.jobs.record import JobError
from paced.jobs.outline import Block, Outline, Section
from paced.words import briefs

MAX_BYTES = 4 << 20
MAX_CONTEXT_CHARS = 12_000
WRAPPED_CHARS = 30  # a shorter line has not been wrapped
PLAN_SHARE = 1 / 3  # a file is a plan when its numbered parts hold this much of it
TICKED, DROPPED, REPEATED, NOTE = "ticked item", "set-aside item", "repeated item", "note"

_BOX = re.compile(r"\[(?P<mark>[^]\w]?|[xX])](?:\s+|$)|(?P<sign>[☐☑☒✅✔✓])\ufe0f?\s*")
_TICKS = ("x", "X", "✓", "✔", "√", "☑", "✅", "*", "+")
_STRUCK = re.compile(r"[*_]*(~~.+~~|<(s|del|strike)>.+</\2>)")
_SAYS_DONE = re.compile(
    r"✅\s*+\w*+(?:[^\w✅]|\d)*+$|(?:[-–—:] |^)(?:DONE|COMPLETED?)\b|\s# ?(?i:done)$"
    r"|[\[(](?i:done|completed?|fixed)(?:(?:[:,]| [-–—]| \d{4}-)[^][()]*)?[])]\W*$"
)
_FIELD = re.compile(r"[*_]*(\w[\w ]{0,24})[*_]*:[*_]*(?:\s+|$)(.*)")
_FIELD_NAMES = r"status|priority|severity|description|problem|location|files?|owner|assignee|effort|estimate"
_VERBS = """
    add adapt adjust allow apply audit avoid build bump cache change check clean combine complete configure convert
    correct cover create debug define delete deprecate disable document drop enable ensure expose extend extract find
    finish fix generate handle implement improve install integrate introduce investigate make merge migrate move
    optimise optimize port prevent profile reduce refactor remove rename reorganize replace resolve restore review
    rework rewrite run set simplify speed split stop support switch test tidy translate unify update upgrade use
    validate verify write
""".split()  # noqa: SIM905
# What a heading may say, in lower case and without its number or its emoji
_DONE = (
    r"(already |recently )?(done|completed?|finished|shipped|released|closed|fixed|resolved|archived?)"
    r"( tasks| items| work)?"
)
_SET_ASIDE = (
    r"out of scope|non goals|not doing|won t (do|fix)|wontfix|rejected|cancell?ed|abandoned|dropped|do not do"
    r"|deferred( \w+)?|on hold"
)
_NOTES = (
    r"(\w+ )?notes?|links|references?|resources|see also|legend|(table of )?contents|changelog"
    r"|(progress |session )?log|licen[cs]e|(open )?questions|usage|how (to use|this|it works).*"
)
_CRITERIA = r"(acceptance|success|exit|completion) criteria( .*)?|definition of done|done when"
_CHECKS = r"tests?|testing|verify|verification|validation|acceptance|checks|deliverables"
_CONTEXT = (
    r"(\w+ )?(context|background|overview|summary|goals?|constraints|conventions|rules|guidelines|instructions|strategy)"
    r"|(the )?(problem|root cause)"
    rf"|description|architecture|approach|tech stack|dependencies|prerequisites|validation( commands)?|{_CRITERIA}"
)
_BACKLOG = (
    r"(.* )?(to ?dos?|to do list|tasks|backlog|priority|items)"
    r"|ideas|bugs|fixes|later|now|next|soon|today|tonight|tomorrow|weekend|maybe|someday|misc|other|in progress"
)
_GROUP = rf"{_BACKLOG}|(.* )?(list|plan|roadmap|checklist|following|these|steps)"
_ADDS = r"(it|its|they|this|that|these|only|but|and|or|then|otherwise|because|see|note|do not|don['’]t)\b"
_NUMBERED = r"(task|story|user story|issue|ticket|bug|job|us|t) ?\d"
_STEP = r"(step|iteration) ?\d"  # its boxes are the moves of one job, whereas a phase's are jobs
_STAGE = rf"{_STEP}|(phase|stage|part) ?\d"
_COUNTED = re.compile(r"\W*(\d{1,3}[.):]|[1-9]\d?\.[1-9]\d?\.?)[*_]* +\W*[^\W\d]")  # no date, and not 1.0


@dataclass
class Tasks:
    prompts: list[str] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)  # for each: digests of its text and of its headings
    left_out: dict[str, list[int]] = field(
        default_factory=dict
    )  # for each kind: the lines at which they begin
    context_lines: list[int] = field(default_factory=list)  # where the text begins that jobs get as context


@dataclass(frozen=True)
class _Around:
    headings: tuple[str, ...] = ()
    context: tuple[tuple[int, int], ...] = ()  # ranges of lines, the outermost first


def read(raw: bytes, source: str) -> Tasks:
    if len(raw) > MAX_BYTES:
        raise JobError(f"{source} is larger than the limit of {MAX_BYTES >> 20} MiB.")
    tasks = _Reader(Outline(raw, source), source).tasks
    if not (tasks.prompts or TICKED in tasks.left_out):
        raise JobError(f"{source} has no task. Write each as a list item.")
    return tasks


def _plain(title: str) -> str:
    return re.sub(r"^[\d ]+", "", " ".join(re.findall(r"[^\W_]+", re.sub(r"\(.*?\)", "", title.lower()))))


def _says(pattern: str, section: Section) -> bool:
    return re.fullmatch(pattern, _plain(section.title)) is not None


def _is_order(text: str) -> bool:
    """Whether it starts as an instruction does."""
    words = _plain(text[:200]).split()
    return len(words) > 1 and words[0] in _VERBS


def _is_named(pattern: str, section: Section) -> bool:
    return re.match(pattern, _plain(section.title)) is not None


def _is_aside(section: Section) -> bool:
    return any(_says(each, section) for each in (_DONE, _SET_ASIDE, _NOTES))


def _is_criteria(section: Section, parent: Section) -> bool:
    """Whether it says when the work is done. A phase's `Tests` do, if it lists its work elsewhere."""
    if _says(_CRITERIA, section):
        return True
    if not (_says(_CHECKS, section) and _is_named(_STAGE, parent)):
        return False
    others = [parent, *(each for each in parent.sections if not _says(_CHECKS, each))]
    return any(block.kind == "item" for each in others for block in each.blocks)


def _are_fields(lines: list[str]) -> bool:
    """Whether they describe one thing, as `File: …` and `Status: …` do."""
    names = [found[1].lower() for found in map(_FIELD.match, lines) if found]
    return len(set(names)) == len(lines) > 1 and any(re.fullmatch(_FIELD_NAMES, each) for each in names)


def _has_status_done(text: str) -> bool:
    """Whether every `Status:` line above its first example or heading, and at least one, says so."""
    text = re.split(r"(?m)^[ \t]*(?:```|~~~|#)", text, maxsplit=1)[0]
    fields = filter(None, (_FIELD.match(line.lstrip("-*+ ")) for line in text.split("\n")))
    states = [_plain(each[2]) for each in fields if each[1].lower() == "status"]
    return bool(states) and all(re.fullmatch(rf"{_DONE}[\d ]*", each) for each in states)


def _box(text: str) -> tuple[str | None, str]:
    """Whether it is "open", TICKED or DROPPED, if it says, and the text without its box."""
    found = _BOX.match(text)
    mark, rest = (
        ((found["mark"] or found["sign"] or "").strip(), text[found.end() :]) if found else ("", text)
    )
    first = rest.partition("\n")[0]
    if mark in _TICKS or (not found and _SAYS_DONE.search(first)):
        return TICKED, rest
    if mark not in ("", "☐") or _STRUCK.match(first):
        return DROPPED, rest
    return "open" if found else None, rest


def _digest(text: str) -> str:
    """It stays the same when the text is wrapped again, or a box in it is ticked."""
    words = re.sub(r"\[[ xX]]", "", text).split()
    return hashlib.blake2s(" ".join(words).encode(), digest_size=8).hexdigest()


class _Reader:
    def __init__(self, outline: Outline, source: str) -> None:
        self._outline, self.tasks = outline, Tasks()
        self._found: list[tuple[int, str, _Around]] = []
        self._offered: set[tuple[int, int]] = set()
        top = outline.top
        is_titled = len(top.sections) == 1 and not any(each.kind == "item" for each in top.blocks)
        self._title = top.sections[0] if is_titled and top.sections[0].level == 1 else None
        heads = self._heads(top, with_criteria=False)
        self._has_boxes = any(_BOX.match(each) and each[0] in "[☐" for each in heads)
        self._parts: set[Section] = set()
        self._holders: set[Section] = set()  # the sections above the parts
        self._is_plan = False
        self._find_plan(top)
        self._visit(top, _Around())
        used: set[tuple[int, int]] = set()
        seen: set[tuple[str, tuple[str, ...]]] = set()
        for start, text, around in sorted(self._found, key=lambda each: each[0]):
            if (identity := (_digest(text), around.headings)) in seen:
                self._leave(REPEATED, start)
                continue
            seen.add(identity)
            context = self._fitting(around.context)
            used.update(context)
            quoted = "\n\n".join(outline.text(*each) for each in context)
            self.tasks.prompts.append(briefs.with_context(text, source, around.headings, quoted))
            self.tasks.keys.append(f"{_digest(text)}/{_digest(' '.join(around.headings[-1:]))}")
        for start, _ in self._offered - used:
            self._leave(NOTE, start)
        self.tasks.context_lines = sorted(start + 1 for start, _ in used)
        self.tasks.left_out = {
            kind: sorted(found)
            for kind in (TICKED, DROPPED, REPEATED, NOTE)
            if (found := self.tasks.left_out.get(kind))
        }

    def _find_plan(self, top: Section) -> None:
        """Beside `Phase 1`, a heading with a bare number is only a chapter of the document."""
        paths = list(self._numbered(top, ()))
        staged = [path for path in paths if any(_is_named(_STAGE, each) for each in path)]
        paths = staged if len(staged) > 1 else paths
        if len(paths) > 1:
            self._parts = {path[-1] for path in paths}
            self._holders = {each for path in paths for each in path[:-1]}
            size = sum(each.end - each.start for each in self._parts)
            self._is_plan = not self._has_boxes and size >= PLAN_SHARE * top.end

    def _numbered(self, section: Section, above: tuple[Section, ...]) -> Iterator[tuple[Section, ...]]:
        """The path to each innermost numbered section that is one piece of work."""
        path = (*above, section)
        if section.is_label or (
            section is not self._title and (_is_aside(section) or self._is_context(section))
        ):
            return
        inner = [found for each in section.sections for found in self._numbered(each, path)]
        is_order, is_task = _is_order(section.title), _is_named(_NUMBERED, section)
        if section is not self._title and (is_order or is_task):  # its steps stay together
            has_tasks = any(
                _is_named(_NUMBERED, each) or (_is_order(each.title) and not is_task)
                for each in section.sections
            )
            inner *= has_tasks
        if inner:
            yield from inner
        elif is_task or _is_named(_STEP, section):
            yield path
        elif _is_named(_STAGE, section) or _COUNTED.match(section.title):
            is_group = _says(_GROUP, section) and not is_order
            if not (self._has_boxes or is_group or any(_is_order(each.title) for each in section.sections)):
                yield path

    def _fitting(self, context: tuple[tuple[int, int], ...]) -> list[tuple[int, int]]:
        """The nearest context comes first to the room that there is."""
        kept: list[tuple[int, int]] = []
        room = MAX_CONTEXT_CHARS
        for each in reversed(context):
            if (size := sum(map(len, self._outline.lines[slice(*each)]))) <= room:
                kept, room = [*kept, each], room - size
        return sorted(kept)

    def _leave(self, kind: str, start: int) -> None:
        self.tasks.left_out.setdefault(kind, []).append(start + 1)

    def _heads(self, section: Section, with_criteria: bool = True) -> Iterator[str]:
        """The first line of every item and section in it."""

        def of(items: list[Block]) -> Iterator[str]:
            for item in items:
                if item.kind == "item":
                    yield self._outline.first_line(item)
                    yield from of(item.items)

        yield from of(section.blocks)
        for each in section.sections:
            if with_criteria or not _is_criteria(each, section):
                yield each.title
                yield from self._heads(each, with_criteria)

    def _visit(self, section: Section, around: _Around) -> None:
        state, title = _box(section.title)
        marks = {_box(each)[0] for each in self._heads(section) if _BOX.match(each)}
        if state == DROPPED or _says(_SET_ASIDE, section):
            return self._leave_all(DROPPED, section)
        if (state == TICKED and "open" not in marks) or _says(_DONE, section):
            return self._leave_all(TICKED, section)
        if _says(_NOTES, section) and "open" not in marks:
            return self._leave_all(NOTE, section)
        if state == "open" or self._is_task(section):
            if marks and "open" not in marks:
                return self._leave(TICKED, section.start)
            body = min(
                [
                    section.end,
                    *(each.start for each in section.blocks),
                    *(each.start for each in section.sections),
                ]
            )
            text = re.sub(r"\n+[-*_]{3,}\s*$", "", self._outline.text(body, section.end))
            if "open" not in marks and _has_status_done(text):
                return self._leave(TICKED, section.start)
            return self._found.append(
                (section.start, (title + "\n" * (2 - section.is_label) + text).strip(), around)
            )

        is_preamble = self._is_plan and section in self._holders
        helpers = [
            each
            for each in section.sections
            if self._is_context(each) or (is_preamble and self._explains(each))
        ]
        subsections = [each for each in section.sections if each not in helpers]
        records, blocks = self._records(section.blocks)
        prose_tasks = [] if records or is_preamble else self._in_prose(section, subsections)
        is_all_prose = is_preamble and not any(map(_is_order, self._first_lines(blocks)))
        prose = [each for each in blocks if each.kind in ("paragraph", "code", "item" * is_all_prose)]
        prose *= not prose_tasks
        spans = [(each.start, each.end) for each in prose] + [(each.start, each.end) for each in helpers]
        self._offered.update(spans)
        is_telling = bool(title) and not re.fullmatch(r"to ?dos?( list)?|tasks", _plain(title))
        around = _Around(
            around.headings + (title.rstrip(":*").lstrip("*"),) * is_telling, around.context + tuple(spans)
        )
        for start, text in prose_tasks + records:
            self._take(start, text, around)
        for each in () if prose_tasks or is_all_prose else blocks:
            if each.kind == "item":
                self._item(each, around)
        for sub in subsections:
            self._visit(sub, around)
        return None

    def _leave_all(self, kind: str, section: Section) -> None:
        items = [each for each in section.blocks if each.kind == "item"]
        for each in items or [each for each in section.blocks if each.kind != "rule"][:1]:
            self._leave(kind, each.start)
        if not (section.blocks or section.sections) and _box(section.title)[0]:
            self._leave(kind, section.start)
        for sub in section.sections:
            self._leave_all(kind, sub)

    def _is_context(self, section: Section) -> bool:
        has_boxes = any(_BOX.match(each) for each in self._heads(section))
        return _says(_CRITERIA, section) or (
            _says(_CONTEXT, section) and not has_boxes and section is not self._title
        )

    def _explains(self, section: Section) -> bool:
        """Whether a section that stands beside a plan's parts is about them, and no further work."""
        is_work = section in self._parts or section in self._holders or _box(section.title)[0] is not None
        return not (is_work or _is_aside(section) or _is_order(section.title) or _says(_BACKLOG, section))

    def _first_lines(self, blocks: list[Block]) -> list[str]:
        return [self._outline.first_line(each) for each in blocks if each.kind == "item"]

    def _records(self, blocks: list[Block]) -> tuple[list[tuple[int, str]], list[Block]]:
        """The tasks that are a paragraph and its list of fields, and the other blocks."""
        runs: list[list[Block]] = []
        for each in blocks:
            if each.kind == "item" and runs:
                runs[-1].append(each)
            else:
                runs.append([each])
        records, rest = [], []
        for run in runs:
            if not self._has_boxes and run[0].kind == "paragraph" and _are_fields(self._first_lines(run)):
                records.append((run[0].start, self._outline.text(run[0].start, run[-1].end)))
            else:
                rest += run
        return records, rest

    def _is_task(self, section: Section) -> bool:
        """Whether the whole section is one job."""
        headed = [each for each in section.sections if not each.is_label]
        if section in self._holders or not section.title:
            return False
        if any(_is_named(_NUMBERED, each) for each in section.sections):
            return False
        if section in self._parts or _is_named(_NUMBERED, section):
            return True
        if any(_says(_CRITERIA, each) for each in section.sections):
            return not any(_BOX.match(each) for each in self._heads(section, with_criteria=False))
        if self._has_boxes or _says(_GROUP, section) or any(_is_order(each.title) for each in headed):
            return False
        items = self._first_lines(section.blocks)
        if _are_fields(items) and not headed:
            return True
        if _is_order(section.title):
            return section is not self._title or not (items or headed)
        if (
            section is self._title
            or section.is_label
            or not section.blocks
            or section.blocks[0].kind != "paragraph"
        ):
            return False
        # A heading with a paragraph under it is a task, unless what follows is plainly several.
        lines = items or [text for _, text in self._lines(section.blocks)]
        is_several = (
            2 * sum(map(_is_order, lines)) > len(lines) > 1
            if items
            else len(lines) > 1 and all(map(_is_order, lines))
        )
        return not (is_several or any(not self._is_context(each) for each in headed))

    def _in_prose(self, section: Section, subsections: list[Section]) -> list[tuple[int, str]]:
        """The tasks of a section that does not list them: its parts between rules, or else its lines."""
        parts: list[list[Block]] = [[]]
        labelled = [
            Block("paragraph" if self._is_task(each) else "item", each.start, each.end)
            for each in subsections
            if each.is_label
        ]
        for each in sorted(section.blocks + labelled, key=lambda each: each.start):
            parts += [[]] * (each.kind == "rule")
            parts[-1] += [each] * (each.kind != "rule")
        parts = list(filter(None, parts))
        if self._has_boxes or not parts or (section is self._outline.top and self._title):
            return []
        if len(parts) > 1 and all(part[0].kind == "paragraph" for part in parts):
            subsections[:] = [each for each in subsections if not each.is_label]
            return [(part[0].start, self._outline.text(part[0].start, part[-1].end)) for part in parts]
        if any(each.kind == "item" for each in section.blocks):
            return []
        lines = self._lines(section.blocks)
        is_preface = any(
            not (each.is_label and self._is_task(each)) and (each.blocks or each.sections)
            for each in subsections
        )
        return [] if is_preface else lines

    def _lines(self, blocks: list[Block]) -> list[tuple[int, str]]:
        """One task to a line, except that a wrapped paragraph is one task, and code belongs to the text before it."""
        lines = self._outline.lines
        spans: list[tuple[int, int]] = []
        for block in blocks:
            rows = range(block.start, block.end)
            if block.kind == "code" and spans:
                spans[-1] = (spans[-1][0], block.end)
            elif block.kind == "code":
                self._offered.add((block.start, block.end))
            elif block.kind == "paragraph" and any(
                _is_wrapped(lines[row - 1], lines[row]) for row in rows[1:]
            ):
                spans.append((block.start, block.end))
            elif block.kind == "paragraph":
                for row in rows:
                    is_indented = (
                        row > block.start and lines[row][0] in " \t" and lines[block.start][0] not in " \t"
                    )
                    is_more = bool(spans) and (is_indented or _goes_on(lines[spans[-1][1] - 1], lines[row]))
                    spans[len(spans) - is_more :] = [(spans[-1][0] if is_more else row, row + 1)]
        return [(start, self._outline.text(start, end)) for start, end in spans]

    def _take(self, start: int, text: str, around: _Around) -> None:
        state, text = _box(text)
        if state is None and _has_status_done(text):
            state = TICKED
        if state in (TICKED, DROPPED):
            self._leave(state, start)
        elif re.search(r"\w", text):  # and not a row of signs that parts the file
            self._found.append((start, text, around))

    def _item(self, item: Block, around: _Around) -> None:
        state, head = _box(self._outline.first_line(item))
        marks = {_box(each)[0] for each in self._heads(Section("", 0, 0, blocks=item.items))}
        is_through = TICKED in marks and "open" not in marks and (state == "open" or None not in marks)
        if state == DROPPED:
            self._leave(DROPPED, item.start)
        elif state != "open" and "open" in marks:  # it only groups the boxes under it
            for each in item.items:
                self._item(each, replace(around, headings=(*around.headings, head)))
        elif state == TICKED or is_through:
            self._leave(TICKED, item.start)
        elif self._has_boxes and state is None:
            self._leave(NOTE, item.start)
        else:
            self._take(item.start, self._outline.item_text(item), around)


def _goes_on(line: str, below: str) -> bool:
    """Whether the line below only adds to this one, and would make no sense as a task of its own."""
    return line.rstrip().endswith(":") or re.match(_ADDS, below.lstrip(), re.IGNORECASE) is not None


def _is_wrapped(line: str, below: str) -> bool:
    """Whether the line below goes on with this one's sentence."""
    line, below = line.rstrip(), below.lstrip()
    is_cut = (
        len(line) >= WRAPPED_CHARS and line[-1] not in ".!?:" and below[0].islower() and not _is_order(below)
    )
    return line.endswith(",") or is_cut
