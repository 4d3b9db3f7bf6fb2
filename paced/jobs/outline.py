"""The structure of a file of tasks: its sections, lists and paragraphs, as its author meant them.

markdown-it finds the blocks. People also write things that Markdown does not know, so it is given a copy of the
text in which those are spelt its way. Every line keeps its number, and all text is taken from the original.
"""

import re
import textwrap
from dataclasses import dataclass, field
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.token import Token

from paced.core.jobs.record import JobError

LABEL_LEVEL = 6  # a line such as `Notes:` above a list is a heading for that list alone
MOST_LABEL_CHARS = 80
_BULLET = r"(?:[-*+]+|[•◦▪●‣–—]|\d+[.)])"
_IS_ITEM = re.compile(rf"\s*{_BULLET}\s")
_MARKER = re.compile(rf"\s*(?:{_BULLET}(?:\s|$)|[-•◦▪●‣–—](?!-))?")
_RESPELLINGS = (
    (re.compile(r"^(\s*)(?:[•◦▪●‣–—]|(?=\[[ xX-]?] |[☐☑☒✅]))"), r"\1- "),
    (re.compile(r"^(#{2,6})(\w.*?)#*$"), r"\1 \2"),
    (re.compile(r"^-(?=[^\s-])"), "- "),
    (re.compile(r"^\*{2,3} (?=\S)"), "  - "),
)


@dataclass
class Block:
    kind: Literal["item", "paragraph", "code", "rule"]  # "code" is also a quotation
    start: int
    end: int
    items: list["Block"] = field(default_factory=list)  # those nested under an item


@dataclass(eq=False)
class Section:
    title: str
    level: int
    start: int
    end: int = 0
    blocks: list[Block] = field(default_factory=list)
    sections: list["Section"] = field(default_factory=list)
    is_label: bool = False


class Outline:
    def __init__(self, raw: bytes, source: str) -> None:
        self.lines = _lines(raw, source)
        spelt = [_respelt(line) for line in self.lines]
        labels = {index for index in range(len(spelt)) if _is_label(spelt, index)}
        spelt = [
            f"{'#' * LABEL_LEVEL} {line}" if index in labels else line for index, line in enumerate(spelt)
        ]
        tokens = _parse(spelt)
        if parting := _parting_rules(tokens, self.lines):
            tokens = _parse(["***" if index in parting else line for index, line in enumerate(spelt)])
        self.top = Section("", 0, 0, len(self.lines))
        self._build(tokens, labels)

    def text(self, start: int, end: int) -> str:
        return textwrap.dedent("\n".join(self.lines[start:end])).strip("\n").rstrip()

    def first_line(self, item: Block) -> str:
        return _MARKER.sub("", self.lines[item.start], 1).strip()

    def item_text(self, item: Block) -> str:
        """As it was typed, with whatever is nested under it."""
        return f"{self.first_line(item)}\n{self.text(item.start + 1, item.end)}".strip()

    def _indent(self, block: Block) -> int:
        line = self.lines[block.start].expandtabs(4)
        return len(line) - len(line.lstrip())

    def _build(self, tokens: list[Token], labels: set[int]) -> None:
        path: list[Section] = [self.top]
        open_items: list[Block] = []
        for index, token in enumerate(tokens):
            if token.type == "list_item_close":
                open_items.pop()
            if not token.map or token.type.endswith("list_open"):
                continue
            start, end = token.map
            if token.type == "list_item_open":
                item = Block("item", start, end)
                if open_items:
                    open_items[-1].items.append(item)
                elif token.level == 1:
                    self._add(path, item)
                open_items.append(item)
            elif token.level == 0 and token.type == "heading_open":
                level = int(token.tag[1])
                while path[-1].level >= level:
                    path.pop().end = start
                path[-1].sections.append(
                    Section(
                        tokens[index + 1].content, level, start, len(self.lines), is_label=start in labels
                    )
                )
                path.append(path[-1].sections[-1])
            elif token.level == 0 and token.type != "html_block":
                kinds: dict[str, Literal["paragraph", "rule"]] = {"paragraph_open": "paragraph", "hr": "rule"}
                self._add(path, Block(kinds.get(token.type, "code"), start, end))

    def _add(self, path: list[Section], block: Block) -> None:
        last = path[-1].blocks[-1] if path[-1].blocks else None
        if last and last.kind == "item" and self._belongs_to(last, block):
            last.end = block.end
            last.items += [block] * (block.kind == "item")
            return
        if path[-1].is_label and block.kind != "item":
            path.pop().end = block.start
        path[-1].blocks.append(block)

    def _belongs_to(self, item: Block, block: Block) -> bool:
        """Whether a block is meant to be under the item before it, although it is indented too little for Markdown."""
        if block.kind == "rule":
            return False
        is_numbered, next_is_numbered = (
            self.lines[each.start].lstrip()[:1].isdigit() for each in (item, block)
        )
        is_detail = (
            block.kind == "item"
            and is_numbered
            and not next_is_numbered
            and bool(self.lines[block.start - 1].strip())
        )
        is_deeper = self._indent(block) > self._indent(item) + (
            block.kind == "item" and is_numbered == next_is_numbered
        )
        return is_deeper or is_detail or self.lines[block.start].lstrip().startswith(("```", "~~~"))


def _lines(raw: bytes, source: str) -> list[str]:
    try:
        text = raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise JobError(f"{source} is not UTF-8 text. Save it as UTF-8.")
    text = re.sub(r"\r*\n|\r", "\n", text).rstrip("\x1a")
    text = re.sub(r"\x1b\[[0-9;]*m", "", text).replace("\xa0", " ")  # as pasted from a terminal or a web page
    text = "\n".join(line.rstrip() for line in text.split("\n"))
    comments = r"(?m)(?:^#(?: .*)?\n){3,}"  # so many lines in a row are no headings
    front_matter = r"\A\s*---[ \t]*\n[a-z_-]+:.*\n(?:(?:[\w-]+:|[ \t#]|- ).*\n|\n)*?---[ \t]*\n"
    return textwrap.dedent(
        re.sub(f"{comments}|{front_matter}", lambda found: "\n" * found[0].count("\n"), text)
    ).split("\n")


def _respelt(line: str) -> str:
    for pattern, spelling in _RESPELLINGS:
        line = pattern.sub(spelling, line)
    return line


def _is_label(lines: list[str], index: int) -> bool:
    line = lines[index].rstrip()
    if not line or len(line) > MOST_LABEL_CHARS or line[0] in " \t#>`<=-|" or _IS_ITEM.match(line):
        return False
    below = [each for each in lines[index + 1 : index + 3] if each.strip()][:1]
    above = lines[index - 1] if index else ""
    stands_alone = not above.strip() or above.startswith("#")
    if not (below and _IS_ITEM.match(below[0])):
        return False
    if line.rstrip("*_").endswith(":"):
        return stands_alone or not line[0].islower()
    is_bold = re.fullmatch(r"\*\*[^*]+\*\*", line) is not None
    heads_deeper_list = lines[index + 1][:1] in (" ", "\t") and (stands_alone or above[0] in " \t")
    return (is_bold and stands_alone) or heads_deeper_list


def _parse(lines: list[str]) -> list[Token]:
    return MarkdownIt("commonmark").disable(["inline", "reference"]).parse("\n".join(lines))


def _parting_rules(tokens: list[Token], lines: list[str]) -> set[int]:
    """The lines of dashes that part one task from the next. Markdown would make the text above each a heading."""
    blocks = [each for each in tokens if each.level == 0 and each.map]
    underlined = [
        (token.map, following)
        for token, following in zip(blocks, [*blocks[1:], None], strict=False)
        if token.type == "heading_open" and token.markup == "-" and token.map
    ]
    # A heading has something under it.
    any_is_bare = any(
        each is None or (each.type, each.markup) == ("heading_open", "-") for _, each in underlined
    )
    return {
        end - 1
        for (start, end), following in underlined
        if end - start > 2
        or (
            not (following and "list" in following.type)
            and (any_is_bare or len(lines[end - 1].strip()) == 3 < len(lines[start]) - 3)
        )
    }
