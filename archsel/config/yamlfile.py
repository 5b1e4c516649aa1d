"""Users' YAML files, as nodes that know their line. Every scalar stays text, so 3.10 is never 3.1."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import yaml

from ..diagnostics import ArchselError, Place, did_you_mean
from ..text import quoted, without_fences

MAX_BYTES = 256 << 10
MAX_DEPTH = 16
MAX_NODES, MAX_TEXT = 50_000, 1 << 20  # with every alias written out

_QUOTE_IT = 'put a condition in quotes, as in ">=12.8"'


class Node(NamedTuple):
    value: str | list[Node] | dict[str, Node]
    place: Place
    size: tuple[int, int] = (1, 0)  # its values and their characters
    key_place: Place | None = None

    def fault(self, message: str, help: str = "") -> ArchselError:
        return ArchselError("faulty-file", message, help, place=self.place)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Gives this node's line to any error in reading its text."""
        try:
            yield
        except ArchselError as error:
            error.diagnostic = error.diagnostic.at(self.place)
            raise

    def text(self, what: str) -> str:
        if not isinstance(self.value, str) or not self.value.strip():
            raise self.fault(f"{what} needs one value")
        text = self.value.strip()
        if re.search("[\0\ud800-\udfff]", text):
            raise self.fault(f"{what} holds an escape that is no character", "remove it")
        return text[1:-1] if text[0] in "\u201c\u2018" and text[-1] in "\u201d\u2019" else text

    def items(self, what: str) -> list[Node]:
        """A list, of which a single value is the short form."""
        if not self.value:
            raise self.fault(f"{what} is empty")
        return self.value if isinstance(self.value, list) else [self]

    def joined(self, what: str) -> str:
        return " ".join(item.text(what) for item in self.items(what))

    def mapping(
        self, what: str, known: Collection[str] | None = None, required: Collection[str] = ()
    ) -> dict[str, Node]:
        if not isinstance(self.value, dict):
            raise self.fault(
                f"{what} must hold `key: value` pairs", "check the indentation, and the space after a colon"
            )
        for key, node in self.value.items():
            if known is not None and key not in known:
                help = did_you_mean(key, known, f"the keys are {', '.join(known)}")
                raise ArchselError("faulty-file", f"unknown key {quoted(key)} in {what}", help, place=node.key_place)
        for key in required:
            if key not in self.value:
                raise self.fault(f"{what} has no `{key}`")
        return self.value


def load(
    path: str, known: Collection[str], required: Collection[str], foreign: Mapping[str, str] | None = None
) -> dict[str, Node]:
    """The top-level keys of a file with `schema: 1`. `foreign` says what to write for a key of another tool's."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ArchselError("missing-file", f"cannot read {path}: {error.strerror}") from None
    root = parse(path, data)
    for key, help in (foreign or {}).items():
        if node := root.mapping("the file").get(key):
            raise ArchselError("faulty-file", f"this file has no `{key}`", help, place=node.key_place)
    return root.mapping("the file", ["schema", *known], ["schema", *required])


def parse(path: str, data: bytes) -> Node:
    if len(data) > MAX_BYTES:
        raise ArchselError("too-large", f"{path} is larger than {MAX_BYTES >> 10} KB")
    try:
        root = _Builder(path, data).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        message = f"not valid YAML: {', '.join(filter(None, [error.context, error.problem]))}"
        help = f"indent with spaces, close every bracket, and {_QUOTE_IT}"
        if b"```" in data:
            help = f"remove any text outside the Markdown fence; inside it, {help}"
        raise ArchselError("faulty-file", message, help, place=Place(path, line)) from None
    except yaml.reader.ReaderError as error:
        place = Place(path, data.count(b"\n", 0, error.position) + 1)
        raise ArchselError("faulty-file", f"not text: {error.reason}", "save it as UTF-8", place=place) from None
    except (ValueError, OverflowError) as error:  # an escape or a number that PyYAML cannot convert
        raise ArchselError("faulty-file", f"not valid YAML: {error}", place=Place(path, 1)) from None
    schema = root.mapping("the file").get("schema")
    if schema and schema.value != "1":
        raise schema.fault("this archsel reads only `schema: 1`", "a later schema needs a later archsel")
    return root


def _unfenced(text: str) -> str:
    """The text without a Markdown fence around it. A fence that is indented deeper belongs to a value."""
    text = text.removeprefix("\ufeff")
    first_line = next(filter(str.strip, text.splitlines()), "")
    return without_fences(text, deepest=len(first_line) - len(first_line.lstrip()))


class _Builder:
    """Builds from parser events, so that a limit is enforced before the rest is read."""

    def __init__(self, path: str, data: bytes) -> None:
        self.path = path
        text = yaml.reader.Reader(data).prefix(len(data)).rstrip("\0")
        # Text copied from a web page has no-break spaces, which YAML does not take for spaces.
        self.events = yaml.parse(_unfenced(text.replace("\xa0", " ")), Loader=yaml.BaseLoader)
        self.anchors: dict[str, Node] = {}
        self.count = self.characters = 0

    def document(self) -> Node:
        nodes = [self.node(next(self.events), 0) for event in self.events if isinstance(event, yaml.DocumentStartEvent)]
        nodes = [node for node in nodes if node.value]
        if len(nodes) > 1:
            raise nodes[1].fault("the file holds a second YAML document", "remove the --- above this line")
        return nodes[0] if nodes else Node({}, Place(self.path, 1))

    def node(self, event: yaml.Event, depth: int) -> Node:
        assert isinstance(event, yaml.NodeEvent) and event.start_mark
        here = Node("", Place(self.path, event.start_mark.line + 1))
        count, characters = self.count, self.characters
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise here.fault(
                    f"*{event.anchor} is no anchor defined above", "put a value that starts with * in quotes"
                )
            self.grow(*self.anchors[event.anchor].size, depth, here)
            return self.anchors[event.anchor]
        self.grow(1, len(getattr(event, "value", "")), depth, here)
        if tag := getattr(event, "tag", None):
            raise here.fault(f"YAML reads {quoted(tag)} as a tag", _QUOTE_IT)
        value: str | list[Node] | dict[str, Node]
        if isinstance(event, yaml.ScalarEvent):
            value = event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = list(self.children(depth))
        else:
            value = self.pairs(depth)
        node = Node(value, here.place, (self.count - count, self.characters - characters))
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def pairs(self, depth: int) -> dict[str, Node]:
        own, children = dict[str, Node](), self.children(depth)
        for key in children:
            name = key.text("a key")
            if name in own:
                raise key.fault(f"the key {quoted(name)} is repeated", "merge the two, or remove one")
            own[name] = next(children)._replace(key_place=key.place)
        # As YAML has it, a mapping's own keys win over those merged into it, and an earlier merge over a later.
        for merged in own.pop("<<").items("<<") if "<<" in own else ():
            own |= {name: node for name, node in merged.mapping("what << names").items() if name not in own}
        return own

    def children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield self.node(event, depth + 1)

    def grow(self, nodes: int, characters: int, depth: int, here: Node) -> None:
        self.count += nodes
        self.characters += characters
        if depth > MAX_DEPTH:
            raise ArchselError("too-large", f"nesting is deeper than {MAX_DEPTH} levels", place=here.place)
        if self.count > MAX_NODES or self.characters > MAX_TEXT:
            limit = f"{MAX_NODES:,} values" if self.count > MAX_NODES else f"{MAX_TEXT >> 20} MB of text"
            message = f"the file has more than {limit}, with its aliases written out"
            raise ArchselError("too-large", message, place=here.place)
