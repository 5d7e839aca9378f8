"""Parses a PMML file safely, and refuses the elements that would otherwise be passed over."""

import math
import re
from collections.abc import Collection
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from axcgen.errors import InputError

# These describe a model and never change its answer.
DESCRIPTIVE = frozenset(
    [
        "Extension",
        "Header",
        "MiningBuildTask",
        "ModelExplanation",
        "ModelStats",
        "ModelVerification",
        "Partition",
    ]
)


def parse(path: Path) -> Element:
    """Tags lose their namespace."""
    try:
        # Entities are declared before the root element, so the slow, careful parser can stop there.
        with path.open("rb") as file:
            next(iterparse(file, events=["start"]))
        root = ElementTree.parse(path).getroot()
    except DefusedXmlException:
        raise InputError("it declares XML entities, which are never expanded") from None
    except ElementTree.ParseError as error:
        raise InputError(f"it is not well-formed XML: {error}") from None
    plain: dict[str, str] = {}
    for element in root.iter():
        tag = element.tag
        element.tag = plain.get(tag) or plain.setdefault(tag, tag.rpartition("}")[2])
    if root.tag != "PMML":
        raise InputError(f"it is not PMML: its root element is {root.tag}")
    return root


def children(element: Element, known: Collection[str]) -> list[Element]:
    found = [child for child in element if child.tag not in DESCRIPTIVE]
    for child in found:
        if child.tag not in known:
            raise unsupported(f"element {child.tag} in {element.tag}")
    return found


def child(element: Element, tag: str) -> Element:
    found = element.find(tag)
    if found is None:
        raise InputError(f"a PMML {element.tag} lacks its {tag}")
    return found


def attribute(element: Element, name: str) -> str:
    value = element.get(name)
    if value is None:
        raise InputError(f"a PMML {element.tag} lacks its attribute {name}")
    return value


def choice(element: Element, name: str, *supported: str) -> str:
    """An attribute's value. The first of `supported` is its default."""
    value = element.get(name, supported[0])
    if value not in supported:
        raise unsupported(f'{name}="{value}" in {element.tag}')
    return value


def number(text: str | None) -> float:
    try:
        value = float(text or "")
    except ValueError:
        value = math.nan
    if math.isnan(value):
        raise InputError(f"the PMML has {text!r} where a number belongs")
    return value


def array_items(array: Element) -> list[str]:
    items = re.findall(r'"((?:\\"|[^"])*)"|(\S+)', array.text or "")
    return [bare or quoted.replace('\\"', '"') for quoted, bare in items]


def unsupported(what: str) -> InputError:
    return InputError(f"the PMML {what} can't be reproduced exactly, so the model is not imported")
