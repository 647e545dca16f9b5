"""A change is undone or accepted whole at whatever instant it stops, and no file of the user's goes with it."""

import hashlib
import json
import os
import random
import signal
import sys
import time

import pytest

from conda_gpu.environment.changing.ownership import Ownership
from conda_gpu.environment.changing.target import TargetPrefix
from conda_gpu.errors import Refusal
from support.interrupted import EVENTS

pytestmark = [
    pytest.mark.oldest,
    pytest.mark.skipif(sys.platform != "linux", reason="kills forked processes"),
    pytest.mark.filterwarnings("ignore:.*use of fork"),
]
PACKAGED = {f"{folder}/{name}": f"old {folder} {name}" for folder in ("bin", "lib/a", "lib/a/b") for name in "xyz"}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(text)


def contents(prefix):
    """The files in their places, and the texts of those that were set aside."""
    files = {path.relative_to(prefix).as_posix(): path.read_text() for path in prefix.rglob("*") if path.is_file()}
    kept = {text for path, text in files.items() if path.startswith("conda-gpu-kept/")}
    return {path: text for path, text in files.items() if not path.startswith("conda-gpu-kept/")}, kept


def make_environment(prefix):
    for path, text in PACKAGED.items():
        write(prefix / path, text)
    paths = [{"_path": path, "sha256": hashlib.sha256(text.encode()).hexdigest()} for path, text in PACKAGED.items()]
    write(prefix / "conda-meta/a-1-0.json", json.dumps({"files": list(PACKAGED), "paths_data": {"paths": paths}}))
    write(prefix / "conda-meta/history", "first\n")
    return prefix


def random_change(prefix, seed):
    choose, site = random.Random(seed), TargetPrefix(prefix)
    paths = [*PACKAGED, "lib/new/x", "lib/new/deep/y", "lib/a/mine", "share/z"]
    with site.claimed(), site.changing(Ownership(prefix)) as journal:
        for step in range(4):
            journal.remove(choose.sample(paths, 2))
            written = choose.sample(paths, 3)
            with journal.writing(written, edited=["conda-meta/history"]):
                for path in written:
                    write(prefix / path, f"new {path} {step}")
                with (prefix / "conda-meta/history").open("a") as history:
                    history.write(f"step {step}\n")
        site.mark_applied(journal)
        site.accept(journal)


def killed_at(number, work):
    """Do the work in a child that dies before its Nth step on disk. Return whether it got to the end."""
    child = os.fork()
    if not child:
        steps = iter(range(number - 1, -1, -1))

        def watch(event, _details):
            if event in EVENTS and not next(steps, 1):
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.addaudithook(watch)
            work()
        except BaseException:
            os._exit(1)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status == 0


def recover(prefix):
    with TargetPrefix(prefix).claimed():
        pass


@pytest.mark.parametrize("seed", range(3))
def test_a_kill_at_any_step_and_again_in_the_recovery_leaves_the_old_or_the_new(tmp_path, seed):
    def start(name):
        prefix = make_environment(tmp_path / name)
        write(prefix / "lib/a/mine", "a file of mine")
        write(prefix / "lib/a/x", "my patch")
        return prefix

    old, _ = contents(start("whole"))
    random_change(tmp_path / "whole", seed)
    new, kept = contents(tmp_path / "whole")
    assert kept <= {"a file of mine", "my patch"}
    choose, outcomes, number, finished = random.Random(seed), [], 0, False
    while not finished:
        number += choose.randint(1, 5)
        prefix = start(str(number))
        finished = killed_at(number, lambda: random_change(prefix, seed))  # noqa: B023
        killed_at(choose.randint(1, 40), lambda: recover(prefix))  # noqa: B023
        recover(prefix)
        found, kept = contents(prefix)
        assert found in (old, new), number
        assert {"a file of mine", "my patch"} <= {*found.values(), *kept}, number
        outcomes.append(found == new)
    assert outcomes == sorted(outcomes)
    assert outcomes.count(False) > 10


@pytest.fixture
def prefix(tmp_path):
    return make_environment(tmp_path / "dl")


def die_in(prefix, work):
    def change():
        site = TargetPrefix(prefix)
        with site.claimed(), site.changing(Ownership(prefix)) as journal:
            work(site, journal)
            os.kill(os.getpid(), signal.SIGKILL)

    assert not killed_at(10**6, change)


def test_what_the_user_wrote_over_our_files_after_a_kill_is_kept(prefix, capsys):
    def work(_site, journal):
        with journal.writing(["bin/x", "bin/added"]):
            write(prefix / "bin/x", "new")
            write(prefix / "bin/added", "new")

    die_in(prefix, work)
    for name in ("bin/x", "bin/added", "bin/other"):
        write(prefix / name, f"my {name}")
    recover(prefix)
    found, kept = contents(prefix)
    assert (found["bin/x"], found["bin/other"]) == (PACKAGED["bin/x"], "my bin/other")
    assert {"my bin/x", "my bin/added"} <= {*kept, *found.values()}
    said = capsys.readouterr().err
    assert ("Its steps are now undone" in said, "conda-gpu-kept" in said) == (True, True)


def test_a_change_that_was_killed_in_its_self_test_stays(prefix, capsys):
    def work(site, journal):
        journal.remove(["bin/x"])
        site.mark_applied(journal)

    die_in(prefix, work)
    assert "unproven" in TargetPrefix(prefix).unfinished_warning()
    recover(prefix)
    assert (not (prefix / "bin/x").exists(), contents(prefix)[1], TargetPrefix(prefix).unfinished_warning()) == (
        True,
        set(),
        None,
    )
    assert "gpu-doctor" in capsys.readouterr().err


def test_after_a_kill_in_another_programs_run_only_its_changes_are_undone(prefix):
    def work(_site, journal):
        with journal.watching():
            (prefix / "lib/a/b/x").unlink()
            write(prefix / "bin/y", "the program's")
            write(prefix / "lib/theirs/z", "the program's")
            alive, written = journal.log.folder / "alive", (prefix / "lib/theirs/z").stat().st_ctime
            while alive.stat().st_mtime <= written:
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGKILL)

    old, _ = contents(prefix)
    die_in(prefix, work)
    later = {"lib/later/z": "mine", "bin/z": "my edit", "results.csv": "mine"}
    for path, text in later.items():
        write(prefix / path, text)
    recover(prefix)
    assert contents(prefix) == (old | later, {"the program's"})


def test_a_file_that_a_job_writes_beside_a_failing_change_stays_where_it_is(prefix):
    site = TargetPrefix(prefix)
    with pytest.raises(Refusal), site.claimed(), site.changing(Ownership(prefix)) as journal, journal.watching():
        write(prefix / "runs/final.pt", "weights")
        raise OSError("No space left")
    assert (prefix / "runs/final.pt").read_text() == "weights"


def test_a_file_and_a_folder_may_take_each_others_place(prefix):
    old, site = contents(prefix), TargetPrefix(prefix)
    with site.claimed(), site.changing(Ownership(prefix)) as journal, journal.writing(["bin/x/inner", "lib/a/b"]):
        (prefix / "bin/x").unlink()
        write(prefix / "bin/x/inner", "new")
        for name in "xyz":
            (prefix / "lib/a/b" / name).unlink()
        (prefix / "lib/a/b").rmdir()
        (prefix / "lib/a/b").symlink_to("../../bin")
    assert contents(prefix) == old


def test_a_journal_of_a_newer_format_is_left_alone(prefix):
    write(prefix / "conda-meta/.conda-gpu/journal/applying", '{"type":"Began","format":2}')
    with pytest.raises(Refusal, match="newer format"):
        recover(prefix)
    assert (prefix / "conda-meta/.conda-gpu/journal/applying").exists()
