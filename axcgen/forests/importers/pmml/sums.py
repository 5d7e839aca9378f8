"""The regression models inside a boosted PMML model: weighted sums of trees, and arithmetic on them."""

from dataclasses import dataclass, field, replace
from xml.etree.ElementTree import Element

from axcgen.errors import InputError
from axcgen.forests.importers.pmml.document import attribute, children, number, unsupported


@dataclass(frozen=True)
class Sum:
    """A constant plus a weight for some of the model's trees, which are numbered."""

    constant: float = 0.0
    weights: dict[int, float] = field(default_factory=dict)
    # What has been done to the sum on the way to a probability: "", "exp", "1+exp" or "sigmoid".
    wrapped: str = ""

    def times(self, factor: float) -> "Sum":
        return total([(self, factor)])


def total(terms: list[tuple[Sum, float]], constant: float = 0.0) -> Sum:
    weights: dict[int, float] = {}
    for term, factor in terms:
        if term.wrapped:
            raise unsupported("arithmetic on a probability")
        constant += factor * term.constant
        for tree, weight in term.weights.items():
            weights[tree] = weights.get(tree, 0.0) + factor * weight
    return Sum(constant, weights)


def rescaled(value: Sum, model: Element) -> Sum:
    for target in model.iterfind("Targets/Target"):
        for name in target.attrib.keys() & {"castInteger", "min", "max"}:
            raise unsupported(f"attribute {name} of a Target")
        factor, constant = (
            number(target.get("rescaleFactor", "1")),
            number(target.get("rescaleConstant", "0")),
        )
        value = total([(value, factor)], constant)
    return value


def add_outputs(model: Element, value: Sum, outputs: dict[str, Sum | Element]) -> None:
    """An output that is not the predicted value is kept as it is written, until something reads it."""
    for output in model.iterfind("Output/OutputField"):
        is_value = (
            output.get("feature", "predictedValue") == "predictedValue" and "segmentId" not in output.attrib
        )
        outputs[attribute(output, "name")] = value if is_value else output


def named(name: str, outputs: dict[str, Sum | Element]) -> Sum:
    if name not in outputs:
        raise unsupported(f"regression on {name!r}, which is no tree's output,")
    found = outputs[name]
    if isinstance(found, Element):
        del outputs[name]
        expressions = children(found, ("Apply", "FieldRef", "Constant"))
        if found.get("feature") != "transformedValue" or len(expressions) != 1:
            raise unsupported(f'output feature="{found.get("feature")}"')
        found = outputs[name] = _evaluate(expressions[0], outputs)
    return found


def regression(table: Element, outputs: dict[str, Sum | Element]) -> Sum:
    terms = []
    for predictor in children(table, ("NumericPredictor",)):
        if number(predictor.get("exponent", "1")) != 1:
            raise unsupported("exponent of a NumericPredictor")
        terms.append((named(attribute(predictor, "name"), outputs), number(predictor.get("coefficient"))))
    intercept = number(table.get("intercept", "0"))
    return terms[0][0] if len(terms) == 1 and (terms[0][1], intercept) == (1, 0) else total(terms, intercept)


def _evaluate(expression: Element, outputs: dict[str, Sum | Element]) -> Sum:
    if expression.tag == "Constant":
        return Sum(number(expression.text))
    if expression.tag == "FieldRef":
        return named(attribute(expression, "field"), outputs)
    function = attribute(expression, "function")
    operands = [_evaluate(part, outputs) for part in children(expression, ("Apply", "FieldRef", "Constant"))]
    if not operands:
        raise InputError(f"the PMML applies {function!r} to nothing")
    first, last = operands[0], operands[-1]
    if function in ("+", "*") and not last.weights:
        first, last = last, first
    if function == "exp" and not first.wrapped:
        return replace(first, wrapped="exp")
    if (
        len(operands) == 2
        and first == Sum(1.0)
        and (function, last.wrapped) in (("+", "exp"), ("/", "1+exp"))
    ):
        inner = replace(last, wrapped="")
        return (
            replace(inner, wrapped="1+exp")
            if function == "+"
            else replace(inner.times(-1), wrapped="sigmoid")
        )
    if function in ("+", "sum"):
        return total([(operand, 1) for operand in operands])
    if len(operands) == 2 and function == "-":
        return total([(first, 1), (last, -1)])
    if len(operands) == 2 and function == "*" and first == Sum(first.constant):
        return last.times(first.constant)
    if len(operands) == 2 and function == "/" and last == Sum(last.constant) and last.constant:
        return first.times(1 / last.constant)
    raise unsupported(f"transform Apply {function!r} of the trees' output")
