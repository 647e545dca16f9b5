"""Lists the NVIDIA cards that the operating system sees. This works with no driver installed."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..catalogue.cards import capability_of_device
from ..model import Capability
from . import geforce

SYSFS = Path("/sys/bus/pci/devices")
NAME_LISTS = (Path("/usr/share/misc/pci.ids"), Path("/usr/share/hwdata/pci.ids"))


class Device(NamedTuple):
    name: str
    capability: Capability | None


def nvidia_devices() -> list[Device]:
    known = geforce.names()
    return [
        Device(name or known.get(number, f"an NVIDIA card with PCI id 10de:{number:04x}"), capability_of_device(number))
        for number, name in _display_devices()
    ]


if sys.platform == "win32":
    import winreg

    def _display_devices() -> Iterator[tuple[int, str | None]]:
        root = r"SYSTEM\CurrentControlSet\Enum\PCI"
        for kind in _subkeys(root):
            device = re.match(r"VEN_10DE&DEV_([0-9A-F]{4})", kind, re.IGNORECASE)
            if not device:
                continue
            for instance in _subkeys(rf"{root}\{kind}"):
                path = rf"{root}\{kind}\{instance}"
                # PCI class 03 is display. A card's sound and USB functions carry NVIDIA's id too.
                if "CC_03" in _value(path, "CompatibleIDs") + _value(path, "HardwareID"):
                    # Until some NVIDIA driver has been installed, this reads "Microsoft Basic Display Adapter".
                    name = _value(path, "DeviceDesc").rpartition(";")[2]
                    yield int(device[1], 16), name if "NVIDIA" in name else None

    def _subkeys(path: str) -> list[str]:
        with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
            return [winreg.EnumKey(key, index) for index in range(winreg.QueryInfoKey(key)[0])]
        return []

    def _value(path: str, name: str) -> str:
        with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
            return str(winreg.QueryValueEx(key, name)[0])
        return ""

else:

    def _display_devices() -> Iterator[tuple[int, str | None]]:
        for folder in sorted(SYSFS.glob("*")):
            with suppress(OSError, ValueError):
                vendor, device, kind = (int((folder / name).read_text(), 16) for name in ("vendor", "device", "class"))
                # PCI class 03 is display. A card's sound and USB functions carry NVIDIA's id too.
                if vendor == 0x10DE and kind >> 16 == 3:
                    yield device, _listed_name(device)

    def _listed_name(device_id: int) -> str | None:
        """Return the name that lspci would print, if its list of names is installed."""
        for path in NAME_LISTS:
            with suppress(OSError):
                vendor = re.search(r"^10de .*\n((?:[\t#].*\n)*)", path.read_text("utf-8", "replace"), re.MULTILINE)
                if not vendor:
                    continue
                entry = re.search(rf"^\t{device_id:04x} .*\[(.*)\]", vendor[1], re.MULTILINE)
                if entry:
                    return entry[1]
        return None
