"""`axcgen doctor`."""

from dataclasses import asdict

from axcgen.cli.printing import JsonOption, print_json, print_table


def doctor(as_json: JsonOption = False) -> None:
    """List the tools that are installed, and how to get the rest."""
    from axcgen import __version__
    from axcgen.doctor import find_tools

    tools = find_tools()
    if as_json:
        return print_json({"axcgen": __version__, "tools": list(map(asdict, tools))})
    rows = [(tool.name, tool.version or "missing", tool.purpose) for tool in tools]
    print_table(("tool", "version", "needed for"), rows, left=(0, 1, 2))
    if wanting := [tool for tool in tools if not tool.usable]:
        print()
        print_table(("to get", "do this"), [(tool.name, tool.install) for tool in wanting], left=(0, 1))
