"""A written circuit: Verilog text and its manifest."""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from axcgen.errors import InputError
from axcgen.files import write_atomically
from axcgen.options import CircuitOptions

MODULE = re.compile(r"^module (\w+)\b.*?^endmodule\n", re.M | re.S)
_INSTANCE = re.compile(r"^  (\w+) \\?(\w+) +\($", re.M)
_SIZES = ("input_bits", "output_bits", "beats_per_sample", "latency")


@dataclass(frozen=True)
class Rtl:
    name: str
    text: str
    manifest: dict[str, Any]

    @property
    def fingerprint(self) -> str:
        """The first digits of the Verilog file's SHA-256."""
        return hashlib.sha256(self.text.encode()).hexdigest()[:12]

    @property
    def options(self) -> CircuitOptions:
        return CircuitOptions(name=self.name, **self.manifest.get("options", {}))

    @property
    def cycles_per_sample(self) -> int:
        """With samples back to back."""
        return self.manifest.get("cycles_per_sample", self.manifest["beats_per_sample"])

    @cached_property
    def modules(self) -> dict[str, str]:
        return {found[1]: found[0] for found in MODULE.finditer(self.text)}

    def instances(self, module: str) -> dict[str, str]:
        """The module of each instance in `module`."""
        found = _INSTANCE.findall(self.modules.get(module, ""))
        return {instance: kind for kind, instance in found if kind in self.modules}

    @property
    def parts(self) -> dict[str, str]:
        """The module of each of the core's named submodules, in the manifest's order if it has one."""
        blocks = self.manifest.get("blocks", ())
        modules = [module for module in self.instances(self.name).values() if module not in blocks]
        parts = {module.removeprefix(f"{self.name}_"): module for module in modules}
        return {part: parts[part] for part in self.manifest.get("parts", ()) if part in parts} | parts

    def write(self, folder: str | Path) -> Path:
        """Returns the Verilog file."""
        path = Path(folder) / f"{self.name}.v"
        write_atomically(path, self.text)
        write_atomically(path.with_suffix(".json"), json.dumps(self.manifest, indent=2) + "\n")
        return path

    @classmethod
    def read(cls, folder: str | Path, name: str | None = None) -> "Rtl":
        """`name` picks among several circuits in one folder."""
        folder = Path(folder)
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder; --rtl takes one that `axcgen verilog` wrote")
        names = sorted(path.stem for path in folder.glob("*.json") if path.with_suffix(".v").is_file())
        if name is None and len(names) > 1:
            raise InputError(f"{folder} holds the circuits {', '.join(names)}; pick one with --name")
        if not names or (name is not None and name not in names):
            raise InputError(f"{folder} has no {name or 'NAME'}.v with a {name or 'NAME'}.json beside it")
        path = folder / f"{name or names[0]}.json"
        text = path.with_suffix(".v").read_text(encoding="utf-8", errors="replace")
        with suppress(ValueError, KeyError, TypeError):
            rtl = cls(path.stem, text, json.loads(path.read_bytes()))
            if rtl._is_sound():
                return rtl
        raise InputError(f"{path} is damaged; write it again with `axcgen verilog`")

    def _is_sound(self) -> bool:
        """Whether what goes from the manifest into scripts and testbenches is only names and numbers."""
        top, probes = self.manifest["top"], self.manifest.get("probes", ())
        sizes = [*(self.manifest[size] for size in _SIZES), self.cycles_per_sample]
        sizes += [probe[size] for probe in probes for size in ("bits", "unread_bits")]
        paths = [probe[signal] for probe in probes for signal in ("valid", "ready", "data")]
        return (
            top == self.options.name
            and all(isinstance(size, int) and size >= 0 for size in sizes)
            and all(re.fullmatch(r"[\w.\[\]:]+", path) for path in paths)
        )
