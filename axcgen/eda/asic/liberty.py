"""The syntax of Liberty files: nested groups of attributes, and Boolean functions of pins."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

_TOKEN = re.compile(r'/\*.*?\*/|//[^\n]*|"[^"]*"|[(){}:;"]|(?:\[\d+:\d+\]|[^\s(){}:;,"\\])+', re.S)


@dataclass
class Group:
    """`kind (names) { ... }`. An attribute's value is the list of its arguments."""

    kind: str
    names: list[str]
    attributes: dict[str, list[str]] = field(default_factory=dict)
    groups: list["Group"] = field(default_factory=list)

    def text(self, attribute: str, default: str = "") -> str:
        return " ".join(self.attributes.get(attribute, [default]))

    def number(self, attribute: str, default: float = 0.0) -> float:
        return float(self.text(attribute, str(default)))

    def numbers(self, attribute: str) -> list[float]:
        return [float(word) for word in re.findall(r"[^\s,\\]+", self.text(attribute))]

    def all(self, *kinds: str) -> list["Group"]:
        return [group for group in self.groups if group.kind in kinds]


def parse(text: str) -> Group:
    """The library group. A `ValueError` says what is wrong."""
    open_groups = [Group("file", [])]
    words: list[str] = []  # of the statement so far
    arguments: list[str] | None = None
    latest = Group("", [])

    def wrong(found: re.Match[str]) -> ValueError:
        return ValueError(f"line {text.count(chr(10), 0, found.start()) + 1} has a stray {found[0][:20]!r}")

    tokens = (found for found in _TOKEN.finditer(text) if not found[0].startswith(("/*", "//")))
    for found in tokens:
        token, group = found[0], open_groups[-1]
        if token == ":" and words and arguments is None:
            # The value's first word is enough, and so a missing semicolon does no harm.
            group.attributes[words.pop()] = [next(tokens, found)[0].strip('"')]
        elif token == "(" and words and arguments is None:
            arguments = []
        elif token == ")" and arguments is not None:
            latest, arguments = Group(words.pop(), arguments), None
            group.attributes[latest.kind] = latest.names
        elif token == "{" and latest.kind and arguments is None:
            group.attributes.pop(latest.kind, None)
            group.groups.append(latest)
            open_groups.append(latest)
            latest = Group("", [])
        elif token == "}" and len(open_groups) > 1 and arguments is None:
            open_groups.pop()
        elif token in '(){}:"':
            raise wrong(found)
        elif token != ";":
            (words if arguments is None else arguments).append(token.strip('"'))
    if len(open_groups) > 1:
        raise ValueError(f"it ends inside {open_groups[-1].kind} ({' '.join(open_groups[-1].names)})")
    libraries = open_groups[0].all("library")
    if not libraries:
        raise ValueError("it has no library group")
    return libraries[0]


def evaluate(function: str, variables: Mapping[str, int]) -> int:
    """A function such as `!(A B) + C'`, bit by bit on integers. An unknown name is a `KeyError`."""
    tokens = [*re.findall(r"[\w\[\].]+|[^\s\\]", function), ""][::-1]

    def take(*wanted: str) -> bool:
        return tokens[-1] in wanted and bool(tokens.pop())

    def factor() -> int:
        if take("!"):
            return ~factor()
        if take("("):
            value = disjunction()
            if not take(")"):
                raise ValueError(f"the function {function!r} lacks a bracket")
        else:
            value = {"0": 0, "1": -1, **variables}[tokens.pop()]
        while take("'"):
            value = ~value
        return value

    def parity() -> int:
        value = factor()
        while take("^"):
            value ^= factor()
        return value

    def conjunction() -> int:
        value = parity()
        while take("&", "*") or tokens[-1] not in ("", ")", "+", "|"):
            value &= parity()
        return value

    def disjunction() -> int:
        value = conjunction()
        while take("+", "|"):
            value |= conjunction()
        return value

    return disjunction()


def pins_of(cell: Group, direction: str) -> Iterator[tuple[str, Group]]:
    for pin in cell.all("pin"):
        if pin.text("direction") == direction:
            yield from ((name, pin) for name in pin.names)
