"""Time large requests against small ones of the same kind: many machines, many wheels, and an old export."""

from __future__ import annotations

import hashlib
import json
import random
import zipfile
from functools import partial
from pathlib import Path

from bench import Bench, medians, print_row

CARDS = ("3.7", "5.2", "6.1", "7.0", "7.5", "8.0", "8.6", "8.9", "9.0", "12.0")
DRIVERS = (("525.60", "12.0"), ("535.104", "12.2"), ("550.54", "12.4"), ("580.95", "13.0"))
OLD_EXPORT = Path(__file__).with_name("export-2019.yml")


def fleet(bench: Bench) -> None:
    """Lock for 50 machines, and for 5 of them. Both sets span the cards from Kepler to Blackwell."""
    options = []
    for number in range(50):
        card = CARDS[number % len(CARDS)]
        driver, cuda = {"3.7": ("470.82", "11.4"), "12.0": DRIVERS[-1]}.get(card, DRIVERS[number // 10 % len(DRIVERS)])
        machine = {
            "format": 1,
            "platform": "linux-64",
            "driver": {"version": f"{driver}.{number:02}", "cuda": cuda},
            "gpus": [{"name": f"sm {card}", "compute_capability": card}],
        }
        path = bench.folder / f"fleet{number}.json"
        path.write_text(json.dumps(machine))
        options.append(f"--machine={path}")
    lock = partial(bench.run_conda, "gpu-lock", "--dry-run", "-o", bench.folder / "fleet.yml")
    few = [options[number] for number in (0, 2, 4, 6, 9)]
    large, small = medians(partial(lock, *options), partial(lock, *few), rounds=2)
    print_row("a lock for 50 machines, against 5", "10 kinds of card", large.seconds, small.seconds, 3)


def many_wheels(bench: Bench) -> None:
    """Lock wheels from an index in a folder. Each depends on three of the earlier ones."""
    index = bench.folder / "many"
    chance = random.Random(0)
    for number in range(1900):
        name = f"w{number}"
        requires = [f"Requires-Dist: w{chance.randrange(number)}>=1\n" for _ in range(min(number, 3))]
        wheel = index / name / f"{name}-1.0-py3-none-any.whl"
        wheel.parent.mkdir(parents=True)
        with zipfile.ZipFile(wheel, "w") as archive:
            metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{''.join(requires)}"
            archive.writestr(f"{name}-1.0.dist-info/METADATA", metadata)
        digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
        (wheel.parent / "index.html").write_text(f'<a href="{wheel.name}#sha256={digest}">{wheel.name}</a>')
    tasks = []
    for count in (1900, 190):
        file = bench.folder / f"many{count}.txt"
        file.write_text("".join(f"w{number}\n" for number in range(count)))
        tasks.append(partial(bench.plan, "-f", file, "--cpu", "-i", index.as_uri()))
    large, small = medians(*tasks, rounds=2)
    print_row("a plan for 1,900 wheels, against 190", "", large.seconds, small.seconds, 10)


def old_export(bench: Bench) -> None:
    for case, card, status in (("a plan", "GTX 1080 Ti", 0), ("a refusal", "RTX 4090", 1)):
        plan = partial(bench.plan, "--gpu", card, "--driver", "535.104.05", status=status)
        whole, alone = medians(partial(plan, "-f", OLD_EXPORT), partial(plan, "tensorflow=1.13"), rounds=2)
        print_row("an export from 2019, against its framework alone", case, whole.seconds, alone.seconds, 4)
