"""Random PMML forests with every kind of predicate and strategy, and a plain interpreter for them."""

import operator
import random
import struct
from xml.etree.ElementTree import Element, SubElement

CLASSES = ["a", "b", "c"]
COLOURS = ["red", "dark green", "blue"]
VALUES = [-1.0, 0.0, 0.1, 0.5, 2.0]
COMPARISONS = {
    "equal": operator.eq,
    "notEqual": operator.ne,
    "lessThan": operator.lt,
    "lessOrEqual": operator.le,
    "greaterThan": operator.gt,
    "greaterOrEqual": operator.ge,
}


def random_forest(seed):
    rng = random.Random(seed)
    root = Element("PMML", xmlns="http://www.dmg.org/PMML-4_4", version="4.4")
    SubElement(root, "Header")
    dictionary = SubElement(root, "DataDictionary")
    for name, kind in (("x", "double"), ("f", "float"), ("filled", "double")):
        SubElement(dictionary, "DataField", name=name, optype="continuous", dataType=kind)
    for name, values in (("colour", COLOURS), ("y", CLASSES)):
        field = SubElement(dictionary, "DataField", name=name, optype="categorical", dataType="string")
        for value in values:
            SubElement(field, "Value", value=value)
    model = _model(root, "MiningModel")
    model.find("*/*[@name='filled']").set("missingValueReplacement", "0.5")
    segmentation = SubElement(
        model, "Segmentation", multipleModelMethod=rng.choice(["majorityVote", "weightedMajorityVote"])
    )
    for _ in range(rng.randint(1, 4)):
        segment = SubElement(segmentation, "Segment", weight=str(rng.randint(1, 3)))
        SubElement(segment, "True")
        tree = _model(segment, "TreeModel")
        tree.set(
            "missingValueStrategy", rng.choice(["none", "defaultChild", "lastPrediction", "nullPrediction"])
        )
        tree.set("noTrueChildStrategy", rng.choice(["returnNullPrediction", "returnLastPrediction"]))
        _node(tree, rng, "n")
    return root


def random_rows(count):
    rng = random.Random(0)
    numbers = [*VALUES, -3.0, 0.3, 0.100000001, 9.0, None, None]
    return [
        {name: rng.choice(numbers) for name in ("x", "f", "filled")}
        | {"colour": rng.choice([*COLOURS, "pink", None])}
        for _ in range(count)
    ]


def interpret(root, row):
    """The class, or None where the trees without an answer outvote it."""
    row = row | {"filled": 0.5 if row["filled"] is None else row["filled"]}
    weighted = root.find("*/Segmentation").get("multipleModelMethod").startswith("weighted")
    votes = {}
    for segment in root.iter("Segment"):
        label = _walk(segment.find("TreeModel"), row)
        votes[label] = votes.get(label, 0) + (int(segment.get("weight")) if weighted else 1)
    silent = votes.pop(None, 0)
    return max(votes, key=votes.get) if votes and max(votes.values()) > silent else None


def _model(parent, tag):
    model = SubElement(parent, tag, functionName="classification")
    schema = SubElement(model, "MiningSchema")
    SubElement(schema, "MiningField", name="y", usageType="target")
    for name in ("x", "f", "filled", "colour"):
        SubElement(schema, "MiningField", name=name, invalidValueTreatment="asIs")
    return model


def _node(parent, rng, name):
    node = SubElement(parent, "Node", id=name, score=rng.choice(CLASSES))
    if name == "n":
        SubElement(node, "True")
    else:
        _predicate(node, rng, 2)
    if len(name) < 4 and (name == "n" or rng.random() < 0.6):
        names = [f"{name}{at}" for at in range(rng.randint(1, 3))]
        node.set("defaultChild", rng.choice(names))
        for below in names:
            _node(node, rng, below)


def _predicate(parent, rng, depth):
    kind, field = rng.random(), rng.choice(["x", "f", "filled", "colour"])
    values = COLOURS if field == "colour" else VALUES
    if kind < 0.25 and depth:
        joined = rng.choice(["and", "or", "xor", "surrogate"])
        compound = SubElement(parent, "CompoundPredicate", booleanOperator=joined)
        for _ in range(rng.randint(2, 3)):
            _predicate(compound, rng, depth - 1)
    elif kind < 0.33:
        SubElement(parent, rng.choice(["True", "False"]))
    elif kind < 0.42:
        SubElement(parent, "SimplePredicate", field=field, operator=rng.choice(["isMissing", "isNotMissing"]))
    elif kind < 0.55:
        test = SubElement(
            parent, "SimpleSetPredicate", field=field, booleanOperator=rng.choice(["isIn", "isNotIn"])
        )
        array = SubElement(test, "Array", type="string" if field == "colour" else "real")
        array.text = " ".join(f'"{v}"' if field == "colour" else str(v) for v in rng.sample(values, 2))
    else:
        name = rng.choice(list(COMPARISONS)[: 2 if field == "colour" else None])
        SubElement(parent, "SimplePredicate", field=field, operator=name, value=str(rng.choice(values)))


def _walk(tree, row):
    node, strategy = tree.find("Node"), tree.get("missingValueStrategy")
    while branches := node.findall("Node"):
        for branch in branches:
            truth = _holds(branch[0], row)
            if truth is None and strategy in ("lastPrediction", "nullPrediction"):
                return node.get("score") if strategy == "lastPrediction" else None
            if truth or (truth is None and strategy == "defaultChild"):
                node = branch if truth else node.find(f"Node[@id='{node.get('defaultChild')}']")
                break
        else:
            return node.get("score") if tree.get("noTrueChildStrategy") == "returnLastPrediction" else None
    return node.get("score")


def _holds(predicate, row):
    """True, False, or None for unknown."""
    if predicate.tag in ("True", "False"):
        return predicate.tag == "True"
    name = predicate.get("operator") or predicate.get("booleanOperator")
    if predicate.tag == "CompoundPredicate":
        truths = [_holds(part, row) for part in predicate]
        if name == "surrogate":
            return next((truth for truth in truths if truth is not None), None)
        if name != "xor" and (name == "or") in truths:
            return name == "or"
        return (
            None if None in truths else {"and": True, "or": False, "xor": truths.count(True) % 2 == 1}[name]
        )
    field = predicate.get("field")
    if name in ("isMissing", "isNotMissing"):
        return (row[field] is None) == (name == "isMissing")
    if row[field] is None:
        return None
    typed = {"colour": str, "f": lambda value: struct.unpack("f", struct.pack("f", float(value)))[0]}.get(
        field, float
    )
    if name in COMPARISONS:
        return COMPARISONS[name](typed(row[field]), typed(predicate.get("value")))
    text = predicate[0].text
    members = text.strip('"').split('" "') if field == "colour" else text.split()
    return (typed(row[field]) in map(typed, members)) == (name == "isIn")
