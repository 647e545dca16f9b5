"""conda's spinners and progress bars, silent under --json."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from conda.base.context import context
from conda.reporters import get_progress_bar, get_progress_bar_context_manager, get_spinner
from conda.utils import human_bytes

from ..model import Package


def spinner(message: str) -> AbstractContextManager[object]:
    return nullcontext() if context.json else get_spinner(message)


@contextmanager
def download_bar(
    title: str, packages: Sequence[Package]
) -> Iterator[Callable[[Package, int, int | None], None] | None]:
    """Show one progress bar for all of `packages`.

    Yield a callback that takes a package, its bytes so far and its size. Yield None if no bar is shown.
    """
    if context.json or context.quiet or not packages:
        yield None
        return
    sizes = {package.name: package.size or 0 for package in packages}
    done = dict.fromkeys(sizes, 0)
    size = human_bytes(sum(sizes.values())) if all(sizes.values()) else ""
    with get_progress_bar_context_manager() as manager:
        heading = f"{len(packages)} {title}"
        label = f"{heading:<20} | {size:<9} | "  # The columns of conda's own bars.
        bar = get_progress_bar(label, context_manager=manager, leave=True, enabled=True)

        def advance(package: Package, count: int, total: int | None) -> None:
            if package.name in sizes:
                sizes[package.name] = total or max(sizes[package.name], count)
                done[package.name] = count
                bar.update_to(sum(done.values()) / max(sum(sizes.values()), 1))

        try:
            yield advance
            bar.finish()
        finally:
            bar.close()
