"""Checks of paths that cmd.exe or a code page could spoil.

Paths travel in variables, because cmd.exe reads a batch file in the console's code page. Two cases cannot pass and
are left out: `conda run` drops a percent sign from the path, and under Wine conda's scripts garble a Chinese one.
"""

from .situations import CHANNELS, CONDA, REPORT, assert_own_dlls, driver

EVERYTHING = r"C:\places\R&D 100% 张 三\深度"


def a_path_with_every_awkward_character_works_under_code_page_1252(computer):
    said = _create_and_use(computer, EVERYTHING, {}, ["cp1252"])
    assert r'conda activate "C:\places\R&D 100% \u5f20 \u4e09\\u6df1\u5ea6"' in said, said


def activation_and_conda_run_work_on_awkward_paths(computer):
    """An environment is moved, as its wiring allows, since making one takes far longer."""
    place = computer.path(EVERYTHING)
    for prefix, lines in (
        # `call` expands its arguments a second time.
        (r"C:\places\R&D 100% lab", [r'call C:\conda\condabin\conda.bat activate "%%PLACE%%"', f"python {REPORT}"]),
        (r"C:\places\R&D lab", [f'{CONDA} run -p "%PLACE%" python {REPORT}']),
    ):
        place = place.rename(computer.path(prefix))
        assert_own_dlls(computer.cmd(*lines, variables={"PLACE": prefix})[-1], prefix)


def a_chinese_user_name_works_and_is_readable_under_code_page_936(computer):
    home = r"C:\places\张 三"
    # What plain conda leaves after one environment in such a home, and then cannot read.
    known = computer.path(r"C:\users\student\.conda\environments.txt")
    known.parent.mkdir(exist_ok=True)
    known.write_text(rf"{home}\first" + "\n", encoding="utf-8")
    variables = {"LOCPATH": str(computer.work / "locales"), "LC_ALL": "zh_CN.UTF-8"}
    variables |= {"CONDA_PKGS_DIRS": rf"{home}\pkgs"}
    try:
        said = _create_and_use(computer, rf"{home}\深度", variables, ["cp936", "gbk"])
    finally:
        known.unlink()
    assert rf'conda activate "{home}\深度"' in said, said


def _create_and_use(computer, prefix, variables, code_page):
    """Gives what gpu-create wrote to a file, read in the code page: Python has several names for it."""
    beside = prefix.rpartition("\\")[0]
    computer.path(beside).mkdir(parents=True, exist_ok=True)
    with driver(computer):
        _, page, created, report = computer.cmd(
            # The user's name is in the path of temporary files too. Wine takes this variable only from inside.
            'set "TEMP=%BESIDE%"',
            r'C:\conda\python.exe -c "import sys; print(sys.stdout.encoding)"',
            f'{CONDA} gpu-create -y -p "%PLACE%" --no-check {CHANNELS}',
            rf'"%PLACE%\python.exe" {REPORT}',
            variables=variables | {"PLACE": prefix, "BESIDE": beside},
        )
    assert page.text.strip() in code_page, page.text
    created.ok()
    assert assert_own_dlls(report, prefix)["libdevice"], report.text
    return created.raw.decode(code_page[0])


CHECKS = [
    a_path_with_every_awkward_character_works_under_code_page_1252,
    activation_and_conda_run_work_on_awkward_paths,
    a_chinese_user_name_works_and_is_readable_under_code_page_936,
]
