"""A point's cost beside that of its rivals: the exact design, and for a network the one in DSP blocks."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

from axcgen.point import Point

_SAVINGS = ("luts", "flip_flops", "area", "power_mw")
_messages = logging.getLogger("axcgen")


def compare_with_exact(
    point: Point,
    exact: Point | None,
    flow: dict[str, Any],
    options: dict[str, Any],
    *,
    rtl: Path | None = None,
    parts: bool = False,
) -> dict[str, Any]:
    """`flow` and `options` are arguments of `Point.synth`. The point's figures are at the top level."""
    point.flow(flow.get("target"), flow.get("liberty"))  # refuses bad input before any message
    if rtl is not None:
        options = asdict(point.rtl(rtl, **options).options)
    else:
        point.announce_plan(**options)
    _messages.info(f"Synthesising point {point.id}")
    result = {"point": point.id} | point.synth(**flow, **options, rtl=rtl, parts=parts)
    if exact is None:
        return result

    _messages.info("Synthesising the exact design; --no-compare leaves it out")
    rival = result["exact"] = exact.synth(**flow, **options)
    result["saved_percent"] = {
        key: 100 * (1 - result[key] / rival[key]) for key in _SAVINGS if rival.get(key)
    }
    if hasattr(exact.design, "multiplier_energy"):
        # Published power prices only a front's energy; anything else is estimated from the netlists.
        published = exact.figures.get("cost_source") == "published"
        pair: tuple[Any, Any] = point, exact
        used, full = (one.figures["cost"] if published else one.design.multiplier_energy() for one in pair)
        result["multiplier_energy_saved_percent"] = 100 * (1 - used / full) if full else 0.0
        result["multiplier_energy_source"] = "published" if published else "estimate"
    if exact.design.kind == "network" and result["target"] != "asic" and not options.get("dsp"):
        _messages.info("Synthesising the exact design in DSP blocks")
        options = options | {"dsp": True}
        result["exact_dsp"] = exact.synth(**flow, **options)
    return result
