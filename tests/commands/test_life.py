"""An environment's life: gpu-update, gpu-remove, revisions, and a lock that follows conda and pip."""

import re
import shlex

import pytest

from conda_gpu import lockfile
from support import standin
from support.channel import Channel
from support.wheel_index import make_wheel
from support.world import INSTALLABLE, PYTHON, SITE

pytestmark = pytest.mark.skipif(not INSTALLABLE, reason="the miniature packages run only on Linux")
LOCK = f"envs/dl/{lockfile.LOCK_PATH}"


@pytest.fixture(scope="module")
def more(tmp_path_factory):
    """Return a folder with a channel and some wheels that have several versions."""
    folder = tmp_path_factory.mktemp("more")
    channel = Channel(folder / "channel")
    for version in ("1.0", "2.0"):
        for name, depends in (("libplot", []), ("plot", [f"libplot {version}.*"]), ("rich", [])):
            info = f"{SITE}/{name}-{version}.dist-info"
            files = {f"{SITE}/{name}/__init__.py": "", f"{info}/METADATA": f"Name: {name}\nVersion: {version}\n"}
            files[f"{info}/RECORD"] = "".join(
                f"{path.removeprefix(SITE + '/')},,\n" for path in [*files, f"{info}/RECORD"]
            )
            channel.add(name, version, depends=["python", *depends], files=files)
        make_wheel(folder / "wheels", "accelerate", version)
        make_wheel(folder / "wheels", "peft", version, requires=[f"accelerate>={version}"])
        make_wheel(folder / "wheels", "humanize", version)
    channel.add("cpuonly", "2.0")
    channel.index()
    make_wheel(folder / "wheels", "rich", "3.0", files={"rich/__init__.py": ""})
    make_wheel(folder / "wheels", "libplot", "2.0.1", requires=["humanize"], files={"libplot/fixed.py": ""})
    make_wheel(folder / "wheels", "libplot", "3.0")
    make_wheel(folder / "wheels", "old-trainer", "1.0", requires=["accelerate<2"])
    return folder


@pytest.fixture
def conda(conda, more):
    conda.configure(channels=[conda.channel, (more / "channel").as_uri()])
    conda.variables["PIP_FIND_LINKS"] = str(more / "wheels")
    return conda


def gpu(conda, command, *arguments, **variables):
    return conda(f"gpu-{command}", "-n", "dl", "--no-check", "--json", *arguments, **variables)


def changes(done):
    assert done.status == 0, done
    return {each["name"]: (each["from"], each["to"]) for each in done.json["changes"]}


def held_back(done):
    assert done.status == 0, done
    return {each["name"]: each["reason"] for each in done.json["held_back"]}


def pip(conda, *arguments):
    done = conda.run([str(conda.envs / "dl/bin/python"), "-m", "pip", *arguments])
    assert done.status == 0, done


def lock(conda):
    return lockfile.loads((conda.home / LOCK).read_text(), "the lock")[0]


def held(conda, name="dl"):
    """Return what an environment holds, read from its folders."""
    prefix = conda.envs / name
    return sorted(path.name for path in (*prefix.glob("conda-meta/*.json"), *prefix.glob(f"{SITE}/*.dist-info")))


def create_old(conda, *arguments):
    """Create an environment with old versions and no limits, as one is a year after it was made."""
    assert conda.create("plot=1", "rich=1", *arguments, "--pip", "peft==1.0", "--pip", "accelerate==1.0").status == 0
    assert changes(gpu(conda, "install", "plot", "rich", "--pip", "peft", "--pip", "accelerate")) == {}


def rebuild(conda, *arguments):
    done = conda("gpu-create", "-n", "copy", "--lockfile", LOCK, "--no-check", "-y", "--json", *arguments)
    assert done.status == 0, done
    return [warning for warning in done.json["warnings"] if "out of date" in warning]


@pytest.mark.oldest
def test_a_whole_life(conda, driver):
    old = standin.variables(driver, driver="535.104.05", cuda="12.2") | {"CONDA_OVERRIDE_CUDA": None}
    new = standin.variables(driver, driver="580.95.05", cuda="13.0") | {"CONDA_OVERRIDE_CUDA": None}
    made = conda("gpu-create", "-n", "dl", f"python={PYTHON}", "pytorch", "plot", "--no-check", "-y", "--json", **old)
    assert made.json["frameworks"][0]["version"] == "2.10.0"
    pip(conda, "install", "humanize==1.0")
    before_update = held(conda)
    assert "needs driver 580" in held_back(gpu(conda, "update", "pytorch", "--dry-run", **old))["pytorch"]

    assert any("gpu-update" in line for line in gpu(conda, "install", "pytorch", "--dry-run", **new).json["advice"])
    moved = changes(conda.spawn("gpu-update", "-n", "dl", "--no-check", "--json", **new))
    assert (moved["pytorch"], moved["torch"], moved["humanize"]) == (("2.10.0", None), (None, "2.14.0"), ("1.0", "2.0"))
    assert not {"cudnn", "libcublas"} & set(conda.versions())

    removed = changes(conda.spawn("gpu-remove", "-n", "dl", "plot", "humanize", "--no-check", "--json", **new))
    assert removed == {"plot": ("2.0", None), "libplot": ("2.0", None), "humanize": ("2.0", None)}
    listed = gpu(conda, "install", "--list-revisions").json["revisions"]
    assert [each["command"] for each in listed] == ["gpu-create", "found", "gpu-update", "gpu-remove"]
    assert listed[1]["changes"] == [{"name": "humanize", "from": None, "to": "1.0"}]

    assert gpu(conda, "install", "--revision", "1", **new).status == 0
    assert held(conda) == before_update
    assert rebuild(conda, "--gpu", "RTX 3060") == []
    assert held(conda, "copy") == before_update
    refused = gpu(conda, "install", "--revision", "2", **old)
    assert (refused.status, refused.json["cause"], held(conda)) == (1, "driver-too-old", before_update)


@pytest.mark.parametrize("solver", ["libmamba", "classic"])
def test_an_update_moves_what_is_named_and_what_that_needs(conda, solver, more):
    conda.configure(solver=solver, channels=[conda.channel, (more / "channel").as_uri()])
    create_old(conda)
    up = ("1.0", "2.0")
    assert changes(gpu(conda, "update", "libplot", "--dry-run")) == {"plot": up, "libplot": up}
    assert changes(gpu(conda, "update", "accelerate", "--dry-run")) == {"accelerate": up}
    assert changes(gpu(conda, "update", "Plot", "peft")) == dict.fromkeys(["plot", "libplot", "peft", "accelerate"], up)
    assert changes(gpu(conda, "update")) == {"rich": up}
    assert sorted(lock(conda).request.specs) == ["plot", f"python={PYTHON}", "rich"]


def test_an_update_says_what_holds_each_package_back(conda):
    assert conda.create("tensorflow=2.20", "pandas", "rich=1", "plot=1", "--pip", "old-trainer").status == 0
    assert changes(gpu(conda, "install", "plot", "--pip", "accelerate")) == {}
    with (conda.envs / "dl/conda-meta/pinned").open("a") as pins:
        pins.write("plot <2\n")
    done = gpu(conda, "update")
    assert changes(done) == {}
    assert held_back(done) == {
        "tensorflow": "you asked for tensorflow=2.20",
        "pandas": "3.0.0 needs numpy >=2.5",
        "rich": "you asked for rich=1",
        "plot": "you pinned plot <2",
        "accelerate": "old-trainer 1.0 needs accelerate <2",
    }
    advice = next(line for line in done.json["advice"] if "drop the limits" in line)
    assert conda(*shlex.split(re.search("`conda (.*)`", advice)[1]), "-y", "--no-check").status == 0
    assert changes(gpu(conda, "update", "rich")) == {"rich": ("1.0", "2.0")}


def test_the_card_holds_a_framework_back(conda):
    assert conda.create("pytorch", gpu="GTX 1080").status == 0
    assert "no code for the GeForce GTX 1080" in held_back(gpu(conda, "update", "--dry-run"))["pytorch"]


def test_an_update_keeps_a_package_that_no_channel_has(conda, tmp_path):
    create_old(conda)
    archive = Channel(tmp_path / "own").add("in-house", "1.0", depends=["python", "libplot <2"])
    assert conda("install", "-qy", "-n", "dl", archive).status == 0
    assert sorted(changes(gpu(conda, "update"))) == ["accelerate", "peft", "rich"]


def test_a_removal_takes_only_what_nothing_else_needs(conda):
    create_old(conda, "tqdm")
    before = conda.contents()
    assert sorted(changes(gpu(conda, "remove", "plot", "peft", "--dry-run"))) == ["libplot", "peft", "plot"]
    for name, user in (("accelerate", "peft"), ("libplot", "plot"), ("numpy", "tensorflow")):
        refused = gpu(conda, "remove", name)
        assert (refused.json["cause"], refused.json["alternatives"][0]["specs"]) == ("conflict", [name, user])
    for name in ("python", "cudnn"):
        assert gpu(conda, "remove", name).json["cause"] == "conflict"
    assert conda.contents() == before
    assert sorted(changes(gpu(conda, "remove", "accelerate", "peft", "tqdm"))) == ["accelerate", "peft", "tqdm"]
    assert changes(gpu(conda, "install", "--gpu", "RTX 3060")) == {}


def test_a_removed_framework_stays_out_and_can_come_back_for_the_gpu(conda):
    assert conda.create("pandas").status == 0
    removed = changes(gpu(conda, "remove", "tensorflow"))
    assert {"tensorflow", "keras", "cudnn", "libcublas", "cuda-nvcc-tools", "protobuf"} <= set(removed)
    assert {"pandas", "numpy"} <= set(conda.versions())
    assert changes(gpu(conda, "install", "tqdm")) == {"tqdm": (None, "4.66")}
    # TensorFlow's limit on NumPy has gone with it, for conda too.
    assert "numpy" not in conda("export", "-n", "dl", "--from-history").out
    assert changes(gpu(conda, "update", "pandas"))["numpy"] == ("2.2.6", "2.5.0")
    assert gpu(conda, "install", "pytorch").json["frameworks"][0]["kernels"] == "native"


def test_one_of_two_frameworks_goes_with_its_companions(conda):
    assert conda.create("pytorch", "torchvision", "jax").status == 0
    assert sorted(changes(gpu(conda, "remove", "torch"))) == ["pytorch", "torchvision"]


def test_a_clone_loses_dependencies_like_its_original(conda):
    assert conda.create("plot", name="first").status == 0
    assert conda("create", "-qy", "-n", "dl", "--clone", "first").status == 0
    assert sorted(changes(gpu(conda, "remove", "plot"))) == ["libplot", "plot"]


def test_an_environment_made_by_hand_is_updated_shrunk_and_put_back(conda):
    assert conda("create", "-qy", "-n", "dl", f"python={PYTHON}", "pip", "rich=1", "tqdm").status == 0
    pip(conda, "install", "peft==1.0", "humanize==1.0")
    before = held(conda)
    assert sorted(changes(gpu(conda, "remove", "peft", "--cpu"))) == ["accelerate", "peft"]
    done = gpu(conda, "update")
    assert (changes(done), held_back(done)) == ({"humanize": ("1.0", "2.0")}, {"rich": "you asked for rich=1"})
    assert gpu(conda, "install", "--revision", "0").status == 0
    assert held(conda) == before


def test_a_framework_that_pip_installed_is_updated_or_removed(conda):
    assert conda("create", "-qy", "-n", "dl", f"python={PYTHON}", "pip", "numpy=2.2", "h5py", "protobuf").status == 0
    pip(conda, "install", "tensorflow==2.20.0", "humanize==1.0")
    removed = changes(gpu(conda, "remove", "tensorflow", "--gpu", "RTX 3060", "--dry-run"))
    assert {name for name, (_, after) in removed.items() if not after} == {"tensorflow", "keras"}
    done = gpu(conda, "update", "tensorflow", "--gpu", "RTX 3060")
    assert (changes(done)["tensorflow"], "humanize" in changes(done)) == (("2.20.0", "2.22.0"), False)
    assert any("also fitted to the GPU" in warning for warning in done.json["warnings"])
    assert conda.python("dl", "import humanize, tensorflow; tensorflow.opened()").status == 0


def test_removing_cpuonly_does_not_remove_pytorch(conda):
    assert conda("create", "-qy", "-n", "dl", "pip", "pytorch=2.14", "cpuonly").status == 0
    refused = gpu(conda, "remove", "cpuonly", "--gpu", "RTX 3060").json
    assert (refused["cause"], "gpu-install" in refused["alternatives"][0]["note"]) == ("bad-input", True)


@pytest.mark.parametrize("command", [["gpu-update"], ["gpu-remove", "plot"], ["gpu-install", "--revision", "0"]])
def test_a_change_that_fails_its_check_leaves_no_trace(conda, command):
    create_old(conda)
    pip(conda, "install", "humanize==1.0")
    before = conda.contents()
    done = conda(*command, "-n", "dl", "--json")  # The miniature TensorFlow cannot train.
    assert (done.status, done.json["rolled_back"], conda.contents()) == (1, True, before)


@pytest.mark.parametrize(
    "by_pip", [["uninstall", "-y", "peft"], ["install", "-U", "peft"], ["install", "-U", "accelerate"]], ids=" ".join
)
def test_an_unrelated_command_removes_no_wheel(conda, by_pip):
    assert conda.create("--pip", "peft==1.0").status == 0
    pip(conda, *by_pip)
    assert changes(gpu(conda, "install", "tqdm")) == {"tqdm": (None, "4.66")}
    assert "accelerate" in {package.name for package in lock(conda).packages}
    assert (rebuild(conda, "--gpu", "RTX 3060"), held(conda, "copy")) == ([], held(conda))


def test_what_the_users_own_build_needs_stays(conda, tmp_path):
    assert conda.create("--pip", "peft").status == 0
    pip(conda, "install", str(make_wheel(tmp_path, "mine", "1.0", requires=["accelerate"])))
    assert sorted(changes(gpu(conda, "remove", "peft"))) == ["peft"]
    assert gpu(conda, "remove", "accelerate").json["alternatives"][0]["specs"] == ["accelerate", "mine"]
    done = gpu(conda, "remove", "mine")
    assert (sorted(changes(done)), done.json["kept"]["files"] > 0) == (["mine"], True)


def test_asking_conda_for_a_dependency_keeps_it(conda):
    assert conda.create("plot").status == 0
    assert conda("install", "-qy", "-n", "dl", "libplot").status == 0
    assert sorted(changes(gpu(conda, "remove", "plot"))) == ["plot"]


@pytest.mark.parametrize("by_pip", [["install", "-U", "rich"], ["uninstall", "-y", "rich"]], ids=" ".join)
def test_pips_work_on_a_conda_package_is_reported_and_then_taken_in(conda, by_pip):
    assert conda.create("rich").status == 0
    pip(conda, *by_pip)
    wheels = [name for name in held(conda) if name.endswith(".dist-info")]
    assert "rich" in rebuild(conda, "--gpu", "RTX 3060", "--dry-run")[0]
    assert gpu(conda, "install", "tqdm").status == 0
    assert ("rich" in conda.versions(), [name for name in held(conda) if name.endswith(".dist-info")]) == (
        False,
        wheels,
    )
    assert (conda.envs / f"dl/{SITE}/rich/__init__.py").exists() == ("install" in by_pip)
    assert (rebuild(conda, "--gpu", "RTX 3060"), held(conda, "copy")) == ([], held(conda))


def test_a_wheel_on_top_of_a_conda_dependency_stays_and_is_locked(conda):
    def files(name):
        return sorted(path.name for path in (conda.envs / name / SITE / "libplot").glob("*.py"))

    assert conda.create("plot").status == 0
    pip(conda, "install", "libplot==2.0.1")
    assert changes(gpu(conda, "install", "tqdm")) == {"tqdm": (None, "4.66")}
    with_wheel = held(conda)
    assert (rebuild(conda, "--gpu", "RTX 3060"), held(conda, "copy"), files("copy")) == ([], with_wheel, ["fixed.py"])
    assert gpu(conda, "install", "--revision", "0").status == 0
    assert files("dl") == ["__init__.py"]
    assert gpu(conda, "install", "--revision", "2").status == 0
    assert (held(conda), files("dl")) == (with_wheel, ["fixed.py"])
    assert (sorted(changes(gpu(conda, "remove", "plot"))), files("dl")) == (["plot"], ["fixed.py"])
    assert not (conda.envs / "dl/conda-gpu-kept").exists()


def test_a_wheel_that_breaks_a_conda_package_gives_way_with_a_warning(conda):
    assert conda.create("plot").status == 0
    pip(conda, "install", "libplot==3.0")
    done = gpu(conda, "install", "tqdm")
    assert changes(done)["libplot"] == ("3.0", "2.0")
    assert any("conda's 2.0 comes back" in warning for warning in done.json["warnings"])


@pytest.mark.oldest
def test_condas_commands_update_the_lock(conda):
    assert conda.create("plot=1", "--pip", "humanize").status == 0
    (conda.home / "more.yml").write_text("name: dl\ndependencies: [rich]\n")
    for command, specs in (
        (["install", "-qy", "-n", "dl", "tqdm", "plot=2"], ["plot=2", "tqdm"]),
        (["remove", "-qy", "-n", "dl", "plot"], ["tqdm"]),
        (["env", "update", "-q", "-f", "more.yml"], ["rich", "tqdm"]),
    ):
        done = conda(*command)
        assert (done.status, "conda-gpu warning" in done.err) == (0, False), done
        assert {each.name: each.version for each in lock(conda).managed_by("conda")} == conda.versions()
        assert sorted(spec for spec in lock(conda).request.specs if "python" not in spec) == specs
    assert (rebuild(conda, "--gpu", "RTX 3060"), held(conda, "copy")) == ([], held(conda))
    assert conda("install", "-n", "dl", "plot", "--json", "-y").json["success"]
    assert sorted(changes(gpu(conda, "install", "--revision", "1"))) == ["rich"]


def test_a_command_that_breaks_the_stack_leaves_the_lock_and_says_so(conda):
    assert conda.create().status == 0
    before = lock(conda)
    done = conda("remove", "-qy", "-n", "dl", "--no-pin", "cudnn")
    assert (done.status, "was not updated" in done.err, lock(conda)) == (0, True, before), done
    assert "cudnn 9.12.0.46 was removed" in rebuild(conda, "--gpu", "RTX 3060", "--dry-run")[0]


def test_every_reader_of_the_lock_sees_pips_work(conda):
    assert conda.create("--pip", "einops").status == 0
    pip(conda, "install", "humanize")
    pip(conda, "uninstall", "-y", "einops")
    expected = "einops 0.8.0 was removed, humanize 2.0 was added"
    assert expected in rebuild(conda, "--gpu", "RTX 3060", "--dry-run")[0]
    assert expected in conda("gpu-lock", "-o", LOCK, "--check", "--json").json["message"]
    assert expected in conda("gpu-install", "-n", "dl", "--list-revisions").out
    findings = conda("gpu-doctor", "-n", "dl", "--gpu", "RTX 3060", "--no-check", "--json").json["findings"]
    assert "humanize 2.0 was added" in next(each["message"] for each in findings if each["cause"] == "lock-drift")
    assert conda("gpu-lock", "-n", "dl", "-o", "now-lock.yml").status == 0
    assert lockfile.loads((conda.home / "now-lock.yml").read_text(), "the lock")[0].request.pip == ("humanize",)


def test_a_projects_constraints_last_until_a_request_rules_them_out(conda):
    (conda.home / "limits.txt").write_text("accelerate<2\nhumanize<2\n")
    (conda.home / "requirements.txt").write_text("-c limits.txt\npeft\n")
    assert conda.create("tensorflow", "-f", "requirements.txt").status == 0
    assert changes(gpu(conda, "install", "tqdm")) == {"tqdm": (None, "4.66")}
    assert changes(gpu(conda, "update")) == {}
    done = gpu(conda, "install", "--pip", "peft==2.0")
    assert changes(done)["accelerate"] == ("1.0", "2.0")
    assert any(warning.endswith("no longer apply: accelerate<2.") for warning in done.json["warnings"])
    assert lock(conda).request.constraints == ("humanize<2",)


def test_a_replacement_can_be_undone(conda):
    assert conda.create("plot", "--pip", "humanize").status == 0
    before = held(conda)
    assert conda.create("tqdm").status == 0
    assert gpu(conda, "install", "--revision", "0").status == 0
    assert held(conda) == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["update", "plot>=2"], "bare package names"),
        (["update", "plott"], "Did you mean plot?"),
        (["remove", "pytorch"], "pytorch is not installed"),
        (["remove"], "Name the packages"),
        (["install", "--revision", "7"], "no revision 7"),
        (["install", "--revision", "0", "tqdm"], "Give no packages"),
    ],
)
def test_bad_input_is_named(conda, arguments, words):
    assert conda.create("plot").status == 0
    done = gpu(conda, *arguments)
    assert (done.status, done.json["cause"], words in done.json["error"]) == (1, "bad-input", True), done


def test_a_revision_that_an_editor_saved_reads_the_same(conda):
    assert conda.create().status == 0
    path = conda.envs / "dl/etc/conda-gpu/revisions/0-conda-lock.yml"
    before = gpu(conda, "install", "--list-revisions").json
    path.write_text(path.read_text(), encoding="utf-16", newline="\r\n")
    assert gpu(conda, "install", "--list-revisions").json == before
    assert changes(gpu(conda, "install", "--revision", "0")) == {}


def test_a_damaged_revision_is_listed_and_refused(conda):
    assert conda.create().status == 0
    (conda.envs / "dl/etc/conda-gpu/revisions/0-conda-lock.yml").write_bytes(b"\xff\x00 not a lock")
    assert "is damaged" in conda("gpu-install", "-n", "dl", "--list-revisions").out
    assert gpu(conda, "install", "--revision", "0").json["cause"] == "bad-input"
    assert changes(gpu(conda, "install", "tqdm")) == {"tqdm": (None, "4.66")}
