"""Makes Yosys's Verilog read as a person would write it, without changing what it does.

Yosys declares each port twice and gives every gate a numbered wire. Here ports move into the module's
header, and a numbered wire that is read once gives way to its expression. Only unsigned one-bit
expressions move, as only they mean the same in any context.
"""

import re
from collections import Counter

from axcgen.eda.rtl import MODULE

_LONGEST_EXPRESSION = 160
_PORT = re.compile(r"  (input|output|inout) (.*?)(\w+|\\\S+ );")
_DECLARATION = re.compile(r"  (wire|reg) (signed )?(\[\d+:\d+\] )?(\w+|\\\S+ )( = .*)?;")
_ASSIGNMENT = re.compile(r"  assign (\w+(?:\[\d+\])?) = (.*);")
_NUMBERED = re.compile(r"(?<![\w\\$.])_\d+_(?![\w$])")
_COMPARISON = re.compile(r"[^?]* (==|!=|<|<=|>|>=) [^?]*")
_REDUCTION = re.compile(r"([&|^!]) (?:\{ ([^{}]*) \}|([\w\[\]:]+))")
# Yosys reads an initial block in time that grows with the square of its length: minutes for a weight memory.
_WORD = r"    (?:\w+|\\\w+ )\[\d+\] = .*\n"
_WORDS_OF_A_LONGER_BLOCK = re.compile(rf"^(?:{_WORD}){{64}}(?={_WORD})", re.M)


def tidy(verilog: str) -> str:
    verilog = MODULE.sub(lambda module: _Module(module[0]).tidied(), verilog)
    return _WORDS_OF_A_LONGER_BLOCK.sub(r"\g<0>  end\n  initial begin\n", verilog)


class _Module:
    def __init__(self, text: str) -> None:
        header, _, body = text.partition(");\n")
        self._header, self._lines = header.replace("\n", ""), body.splitlines()
        self._mentions = Counter(_NUMBERED.findall(text))
        self._declarations = {found[4]: found for found in map(_DECLARATION.fullmatch, self._lines) if found}
        self._vectors = {name for name, found in self._declarations.items() if found[3]}
        self._bits = {name for name, found in self._declarations.items() if not found[2] and not found[3]}

    def tidied(self) -> str:
        ports = {found[3]: found for found in map(_PORT.fullmatch, self._lines) if found}
        name, _, order = self._header.partition("(")
        listed = []
        for port in filter(None, order.split(", ")):
            listed.append(
                f"  {ports[port][1]} {self._declarations[port][0].strip(' ;')}" + " " * port.endswith(" ")
            )
        dropped = {found[0] for port in ports for found in (ports[port], self._declarations[port])}

        body: list[str] = []
        for line in self._inlined():
            if line not in dropped:
                body.append(line)
            elif body and body[-1].startswith("  (* "):  # a port's attribute, which has no line to go with
                body.pop()
        return "\n".join([f"{name}(", ",\n".join(listed), ");", *body, ""])

    def _inlined(self) -> list[str]:
        lines = list(self._lines)
        movable: dict[str, tuple[int, str]] = {}  # the line that assigns it, and its expression
        removed: set[str] = set()

        def substitute(found: re.Match[str]) -> str:
            if found[0] not in movable:
                return found[0]
            at, expression = movable.pop(found[0])
            removed.update((lines[at], f"  wire {found[0]};"))
            before, after = found.string[: found.start()], found.string[found.end() :]
            bracketed = before.endswith("(") and after.startswith(")")
            negation = re.fullmatch(r"![\w\[\]]+", expression) and before.strip() not in set("!~&|^-")
            return expression if bracketed or negation else f"({expression})"

        for at, line in enumerate(lines):
            if found := _ASSIGNMENT.fullmatch(line):
                target, bit = found[1], self._as_one_bit(found[2]) if self._is_bit(found[1]) else None
                expression = _NUMBERED.sub(substitute, bit or found[2])
                lines[at] = f"  assign {target} = {expression};"
                # Its three mentions are its declaration, this line and one use.
                if bit and self._mentions[target] == 3 and len(expression) <= _LONGEST_EXPRESSION:
                    movable[target] = at, expression
            elif line.lstrip().startswith(("if (", "else if (")):
                condition, bracket, rest = line.partition(")")
                lines[at] = _NUMBERED.sub(substitute, condition + bracket) + rest
        return [line for line in lines if line not in removed]

    def _as_one_bit(self, expression: str) -> str | None:
        """The expression, respelled, if it is one unsigned bit wherever it stands."""
        words = expression.split(" ")
        if len(words) == 2 and words[0] == "~" and self._is_bit(words[1]):
            return f"!{words[1]}"
        if words[1::2] in (["&"], ["|"], ["^"], ["?", ":"]) and all(map(self._is_bit, words[::2])):
            return expression
        if found := _REDUCTION.fullmatch(expression):
            operator, items = found[1], (found[2] or found[3]).split(", ")
            if operator == "!" or not 1 < len(items) <= 8:
                return expression.replace(" ", "", 1)
            return f" {operator} ".join(
                item if self._is_bit(item) else f"({operator}{item})" for item in items
            )
        return expression if _COMPARISON.fullmatch(expression) else None

    def _is_bit(self, operand: str) -> bool:
        name, bracket, index = operand.partition("[")
        if bracket:
            return name in self._vectors and index[:-1].isdigit()
        return name in self._bits or operand in ("1'h0", "1'h1")
