"""Decides from a file's structure what its tasks are, what context each needs, and what is left out.

If the file has boxes, its tasks are the open ones. Otherwise they are its list items or, with no list, its lines.
A section that is itself a task, such as `## Fix the lexer` or `### Task 3`, is one job with all that is under it.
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
TICKED, DROPPED, NOTE = "ticked item", "set-aside item", "note"

_BOX = re.compile(r"\[(?P<mark>[^]\w]?|[xX])](?:\s+|$)|(?P<sign>[☐☑☒✅✔✓])\ufe0f?\s*")
_TICKS = ("x", "X", "✓", "✔", "☑", "✅", "*", "+")
_STRUCK = re.compile(r"[*_]*(~~.+~~|<(s|del|strike)>.+</\2>)")
_SAYS_DONE = re.compile(
    r"✅\s*\w*\W*$|[\[(](?i:done|completed?|fixed)[])]\W*$|(?:[-–—:] |^)(?:DONE|COMPLETED?)\b"
)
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
_CRITERIA = r"(acceptance|success|exit|completion) criteria|definition of done|done when"
_CONTEXT = (
    r"(\w+ )?(context|background|overview|summary|goals?|constraints|conventions|rules|guidelines|instructions)"
    rf"|description|architecture|approach|tech stack|dependencies|prerequisites|validation( commands)?|{_CRITERIA}"
)
_GROUP = (
    r"(.* )?(to ?dos?|to do list|tasks|list|plan|roadmap|backlog|checklist|priority|following|these|steps|items)"
    r"|ideas|bugs|fixes|later|now|next|soon|today|tonight|tomorrow|weekend|maybe|someday|misc|other|in progress"
)
_ADDS = r"(it|its|they|this|that|these|only|but|and|or|then|otherwise|because|see|note|do not|don['’]t)\b"
_NUMBERED = r"(task|story|user story|issue|ticket|bug|job|us|t) ?\d"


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
    if not tasks.prompts:
        is_through = TICKED in tasks.left_out
        raise JobError(
            f"{source} has no task"
            + (" that is not ticked off." if is_through else ". Write each as a list item.")
        )
    return tasks


def _plain(title: str) -> str:
    return re.sub(r"^[\d ]+", "", " ".join(re.findall(r"[^\W_]+", re.sub(r"\(.*?\)", "", title.lower()))))


def _says(pattern: str, section: Section) -> bool:
    return re.fullmatch(pattern, _plain(section.title)) is not None


def _is_order(text: str) -> bool:
    """Whether it starts as an instruction does."""
    words = _plain(text[:200]).split()
    return len(words) > 1 and words[0] in _VERBS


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
        self._has_boxes = any(_BOX.match(each) and each[0] in "[☐" for each in self._heads(top))
        self._visit(top, _Around())
        used: set[tuple[int, int]] = set()
        for _, text, around in sorted(self._found, key=lambda each: each[0]):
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
            for kind in (TICKED, DROPPED, NOTE)
            if (found := self.tasks.left_out.get(kind))
        }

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
            if with_criteria or not _says(_CRITERIA, each):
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
            return self._found.append(
                (section.start, (title + "\n" * (2 - section.is_label) + text).strip(), around)
            )

        helpers = [each for each in section.sections if self._is_context(each)]
        subsections = [each for each in section.sections if each not in helpers]
        blocks = section.blocks
        prose_tasks = self._in_prose(section, subsections)
        prose = [] if prose_tasks else [each for each in blocks if each.kind in ("paragraph", "code")]
        spans = [(each.start, each.end) for each in prose] + [(each.start, each.end) for each in helpers]
        self._offered.update(spans)
        is_telling = bool(title) and not re.fullmatch(r"to ?dos?( list)?|tasks", _plain(title))
        around = _Around(
            around.headings + (title.rstrip(":*").lstrip("*"),) * is_telling, around.context + tuple(spans)
        )
        for start, text in prose_tasks:
            self._take(start, text, around)
        for each in () if prose_tasks else blocks:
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

    def _is_task(self, section: Section) -> bool:
        """Whether the whole section is one job."""
        headed = [each for each in section.sections if not each.is_label]
        if any(re.match(_NUMBERED, _plain(each.title)) for each in section.sections) or not section.title:
            return False
        if re.match(_NUMBERED, _plain(section.title)):
            return True
        if any(_says(_CRITERIA, each) for each in section.sections):
            return not any(_BOX.match(each) for each in self._heads(section, with_criteria=False))
        if self._has_boxes or _says(_GROUP, section) or any(_is_order(each.title) for each in headed):
            return False
        items = [self._outline.first_line(each) for each in section.blocks if each.kind == "item"]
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
        if state in (TICKED, DROPPED):
            self._leave(state, start)
        elif text:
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
