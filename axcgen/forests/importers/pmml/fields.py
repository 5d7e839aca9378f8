"""A PMML model's inputs, and the fields that it derives from them."""

from collections import defaultdict
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element

import numpy as np

from axcgen.data.word import Column, InputWord
from axcgen.errors import InputError
from axcgen.forests.importers.columns import category_column, float_word
from axcgen.forests.importers.derived import Derived
from axcgen.forests.importers.pmml.document import (
    array_items,
    attribute,
    child,
    children,
    choice,
    number,
    unsupported,
)

ORDERINGS = ("lessThan", "lessOrEqual", "greaterThan", "greaterOrEqual")
EXPRESSIONS = ("FieldRef", "Apply", "MapValues", "NormDiscrete")
Value = str | float


@dataclass(frozen=True)
class Field:
    """A number, or else a `table`: a value for each of a column's codes, any other, and a missing one."""

    type: str
    derived: Derived
    table: tuple[Value | None, ...] | None = None

    def parse(self, text: str) -> Value:
        if self.type == "string":
            return text
        value = number(
            {"true": "1", "false": "0"}.get(text.lower(), text) if self.type == "boolean" else text
        )
        if self.type == "float":
            with np.errstate(over="ignore"):
                return float(np.float32(value))
        return value

    def filled(self, text: str | None) -> "Field":
        if text is None:
            return self
        value = self.parse(text)
        if self.table is None:
            return replace(self, derived=self.derived.filled(float(value)))
        return replace(self, table=tuple(value if entry is None else entry for entry in self.table))

    def cast(self, data_type: str | None) -> "Field":
        if data_type in (None, self.type):
            return self
        if self.table is not None and data_type in ("float", "double", "integer", "string"):
            cast = replace(self, type=data_type)
            texts = [f"{v:.0f}" if self.type == "integer" and v is not None else v for v in self.table]
            return replace(cast, table=tuple(v if v in (None, OTHER) else cast.parse(str(v)) for v in texts))
        if data_type not in ("float", "double"):
            raise unsupported(f"conversion of a {self.type} field to {data_type}")
        return Field(data_type, self.derived.then("float32") if data_type == "float" else self.derived)


# Stands for a category that the file doesn't list. It equals no value that a predicate may hold.
OTHER = float("inf")


class Scope:
    """The fields that one model may name. A derived field is worked out when a predicate first names it."""

    def __init__(self, parent: "Scope | None", definitions: Element | None) -> None:
        self.parent = parent
        self.fields: dict[str, Field] = {}
        self._definitions = {} if definitions is None else _derived_fields(definitions)

    def __getitem__(self, name: str) -> Field:
        if name not in self.fields:
            if name in self._definitions:
                # Taking the definition out stops one that names itself.
                definition = self._definitions.pop(name)
                expressions = children(definition, (*EXPRESSIONS, "Value", "Interval"))
                self.fields[name] = self._evaluate(expressions[0]).cast(definition.get("dataType"))
            elif self.parent is not None:
                self.fields[name] = self.parent[name]
            else:
                raise InputError(f"the PMML reads {name!r}, which is not one of the model's input fields")
        return self.fields[name]

    def enter(self, model: Element) -> "Scope":
        """The scope of a model inside this one."""
        scope = self
        for entry in child(model, "MiningSchema"):
            if is_input(entry) and ("missingValueReplacement" in entry.attrib or "outliers" in entry.attrib):
                scope = Scope(self, None) if scope is self else scope
                scope.fields[entry.attrib["name"]] = _treated(self[entry.attrib["name"]], entry)
        local = model.find("LocalTransformations")
        return scope if local is None else Scope(scope, local)

    def _evaluate(self, expression: Element) -> Field:
        if expression.tag == "FieldRef":
            return self[attribute(expression, "field")].filled(expression.get("mapMissingTo"))
        if expression.tag == "Apply":
            return self._applied(expression).filled(expression.get("mapMissingTo"))
        if expression.tag not in EXPRESSIONS:
            raise unsupported(f"transform {expression.tag}")
        one_hot = expression.tag == "NormDiscrete"
        source = self[attribute(expression if one_hot else child(expression, "FieldColumnPair"), "field")]
        if source.table is None:
            raise unsupported(f"transform {expression.tag} of a continuous field")
        default: str | None
        if one_hot:
            kind, mapping, default = "double", {attribute(expression, "value"): "1"}, "0"
        else:
            kind, mapping, default = "string", inline_mapping(expression), expression.get("defaultValue")
        made = Field(kind, source.derived)
        by_value = {source.parse(key): text for key, text in mapping.items()}
        texts = [None if value is None else by_value.get(value, default) for value in source.table]
        made = replace(made, table=tuple(None if text is None else made.parse(text) for text in texts))
        return made.filled(expression.get("mapMissingTo")).cast(expression.get("dataType"))

    def _applied(self, apply: Element) -> Field:
        function, operands = attribute(apply, "function"), children(apply, (*EXPRESSIONS, "Constant"))
        constants = [operand for operand in operands if operand.tag == "Constant"]
        if function == "if" and len(operands) == 3 and len(constants) == 1:
            # How exporters write an imputer.
            test, kept = operands[0], operands[1 + (constants[0] is operands[1])]
            expected = "isMissing" if constants[0] is operands[1] else "isNotMissing"
            if test.get("function") == expected and self._evaluate(test[0]) == self._evaluate(kept):
                return self._evaluate(kept).filled(constants[0].text)
        commutes = function in ("+", "*", "min", "max")
        if len(operands) != 2 or len(constants) != 1 or not (commutes or function in ("-", "/")):
            raise unsupported(f"transform Apply {function!r}")
        if "defaultValue" in apply.attrib or (constants[0] is operands[0] and not commutes):
            raise unsupported(f"transform Apply {function!r} in this form")
        source = self._evaluate(operands[constants[0] is operands[0]])
        text = (constants[0].text or "").strip()
        types = {
            source.type,
            constants[0].get("dataType", "integer" if text.lstrip("-").isdigit() else "double"),
        }
        kind = next((kind for kind in ("double", "float") if kind in types), "integer")
        if source.table is not None or (kind == "integer" and function == "/"):
            raise unsupported(f"transform Apply {function!r} on a {source.type} field")
        constant = Field(constants[0].get("dataType", kind), source.derived).parse(text)
        derived = source.derived.then(function, float(constant))
        # min and max pass over a missing operand.
        derived = derived.filled(float(constant)) if function in ("min", "max") else derived
        return Field(kind, derived.then("float32") if kind == "float" else derived)


def input_fields(root: Element, model: Element) -> tuple[InputWord, Scope]:
    """The word has the model's active fields in the dictionary's order, its numbers all as float64."""
    schema = {attribute(entry, "name"): entry for entry in child(model, "MiningSchema") if is_input(entry)}
    declared = {attribute(entry, "name"): entry for entry in child(root, "DataDictionary").iter("DataField")}
    if undeclared := schema.keys() - declared.keys():
        raise InputError(f"the PMML's DataDictionary lacks the field {min(undeclared)!r}")
    names = [name for name in declared if name in schema]
    columns: list[Column] = list(float_word(len(names), names, 64).columns)
    inputs = Scope(None, None)
    discrete = [name for name in names if declared[name].get("optype") != "continuous"]
    compared, ordered = _uses(root) if discrete else ({}, set())
    for at, name in enumerate(names):
        entry = declared[name]
        field = Field(
            choice(entry, "dataType", "double", "float", "integer", "string", "boolean"), Derived(at)
        )
        listed = defaultdict(list)
        for value in entry.iter("Value"):
            listed[choice(value, "property", "valid", "missing", "invalid")].append(attribute(value, "value"))
        treatment = choice(schema[name], "invalidValueTreatment", "returnInvalid", "asIs", "asMissing")
        markers = [text for text in listed["missing"] if text != "NaN"]
        markers += listed["invalid"] if treatment == "asMissing" else []
        spellings = listed["valid"] + compared.get(name, [])
        if field.type in ("string", "boolean") or (name in discrete and name not in ordered and spellings):
            spellings += ["false", "true"] if field.type == "boolean" else []
            values = {field.parse(text): text for text in [*spellings, *markers]}
            columns[at] = category_column(name, list(values.values()))
            valid = set(map(field.parse, listed["valid"])) if treatment == "asMissing" else set()
            absent = set(map(field.parse, markers))
            table = [None if v in absent or (valid and v not in valid) else v for v in [*values, OTHER]]
            field = replace(field, table=(*table, None))
        elif any(text[-1:].isdigit() for text in markers):
            raise unsupported(f"number {markers[0]} that marks {name!r} as missing")
        elif treatment == "asMissing" and (listed["valid"] or entry.find("Interval") is not None):
            raise unsupported(f'invalidValueTreatment="asMissing" on the range of {name!r}')
        elif field.type == "float":
            field = replace(field, derived=field.derived.then("float32"))
        inputs.fields[name] = _treated(field, schema[name])
    shared = Scope(inputs, root.find("TransformationDictionary"))
    return InputWord(tuple(columns)), Scope(shared, model.find("LocalTransformations"))


def inline_mapping(map_values: Element) -> dict[str, str]:
    pairs = children(map_values, ("FieldColumnPair", "InlineTable"))[:-1]
    if len(pairs) != 1:
        raise unsupported("transform MapValues of several fields")
    key, value = (
        text.rpartition(":")[2]
        for text in (attribute(pairs[0], "column"), attribute(map_values, "outputColumn"))
    )
    rows = child(map_values, "InlineTable").iter("row")
    return {child(row, key).text or "": child(row, value).text or "" for row in rows}


def is_input(entry: Element) -> bool:
    return entry.tag == "MiningField" and entry.get("usageType", "active") == "active"


def _derived_fields(definitions: Element) -> dict[str, Element]:
    found = children(definitions, ("DerivedField", "DefineFunction"))
    return {attribute(entry, "name"): entry for entry in found if entry.tag == "DerivedField"}


def _treated(field: Field, entry: Element) -> Field:
    if choice(entry, "outliers", "asIs", "asExtremeValues") == "asExtremeValues" and field.table is None:
        low, high = (float(field.parse(attribute(entry, name))) for name in ("lowValue", "highValue"))
        field = replace(field, derived=field.derived.then("max", low).then("min", high))
    return field.filled(entry.get("missingValueReplacement"))


def _uses(root: Element) -> tuple[dict[str, list[str]], set[str]]:
    """The values that each field is tested for, and the fields that are tested by size."""
    compared, ordered = defaultdict(dict), set()  # type: ignore[var-annotated]
    for test in (*root.iter("SimplePredicate"), *root.iter("NormDiscrete")):
        if test.get("operator") in ORDERINGS:
            ordered.add(attribute(test, "field"))
        elif "value" in test.attrib:
            compared[attribute(test, "field")][test.attrib["value"]] = None
    for test in root.iter("SimpleSetPredicate"):
        compared[attribute(test, "field")] |= dict.fromkeys(array_items(child(test, "Array")))
    for table in root.iter("MapValues"):
        compared[attribute(child(table, "FieldColumnPair"), "field")] |= dict.fromkeys(inline_mapping(table))
    return {name: list(values) for name, values in compared.items()}, ordered
