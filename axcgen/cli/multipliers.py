"""`axcgen multipliers`."""

from typing import Annotated

import typer

from axcgen.cli.printing import JsonOption, print_json, print_table

_SOURCES = {
    "published": "Power and area are EvoApproxLib's published figures for its own gates at 45 nm.",
    "estimate": "Power and area are estimates from each netlist, scaled to EvoApproxLib's exact multiplier.",
}


def multipliers(
    which: Annotated[
        str, typer.Argument(metavar="[SET]", help="paper, family, a folder of Verilog netlists, or one file.")
    ] = "family",
    as_json: JsonOption = False,
) -> None:
    """List multipliers with their error and cost figures."""
    from axcgen.multipliers.catalog import multiplier_set
    from axcgen.multipliers.figures import listing

    members = multiplier_set(which)
    entries = listing(members)
    if as_json:
        print_json({"cost_source": members.source, "multipliers": entries})
        return
    print_table(
        ["name", "signed", "MAE %", "WCE %", "MRE %", "wrong %", "mW", "um2", "source"],
        (
            [
                entry["name"],
                "yes" if entry["signed"] else "no",
                *(f"{entry[key]:.4f}" for key in ("mae", "wce")),
                *(f"{entry[key]:.2f}" for key in ("mre", "error_rate")),
                f"{entry['power_mw']:.3f}",
                f"{entry['area']:.1f}",
                entry["cost_source"],
            ]
            for entry in entries
        ),
    )
    typer.echo(_SOURCES[members.source], err=True)
