"""Write a Dockerfile and an Apptainer definition that install a lock.

Both have two stages. The first sets up conda and conda-gpu, and installs the lock. The second copies only the
environment onto a plain base image, so that no installer, cache or secret is left in the image.
"""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

PREFIX = "/opt/env"
#: Where the lock's local sources lie, in the same layout as in the build's context.
PROJECT = "/opt/project"
#: The script that activates the environment without conda, by its path from the prefix.
ACTIVATE = "etc/conda-gpu/activate.sh"
INSTALLER = "/opt/installer"
#: The platforms that have containers, each with its name there.
PLATFORMS = {"linux-64": "linux/amd64", "linux-aarch64": "linux/arm64"}

_INSTALLER_IMAGE = "condaforge/miniforge3:latest"
_BASE_IMAGE = "debian:13-slim"
_SECRETS = ("condarc", "pip.conf", "netrc", "variables", "ca.pem")


class Copy(NamedTuple):
    #: The path from the build's context.
    source: str
    #: The path in the image.
    target: str


@dataclass(frozen=True)
class Image:
    """All that the two files say. Paths hold only characters that neither format gives a meaning."""

    platform: str
    #: The way from the folder of these files to the build's context, and the way back.
    to_context: str
    from_context: str
    lock: Copy
    plugin: Copy
    #: The local sources and package files that the install needs.
    inputs: tuple[Copy, ...]
    #: The folders that the image needs too, because they are installed as editable.
    editable: tuple[str, ...]
    #: The conda specs of the installer, and the channel that has them.
    installer: tuple[str, ...]
    channel: str
    #: Further options of gpu-create.
    options: tuple[str, ...]
    #: The oldest glibc that the packages run on.
    glibc: str
    #: The value of NVIDIA_REQUIRE_CUDA. None for a lock that does not use the GPU.
    requirement: str | None
    variables: Mapping[str, str]


def dockerfile(image: Image, name: str) -> str:
    """Return the Dockerfile. `name` is its file name."""
    platform = f"--platform={PLATFORMS[image.platform]}"
    build = shlex.join(["docker", "build", "-t", "IMAGE", "-f", name, image.to_context])
    gpus = "--gpus all " if image.requirement else ""
    mounts = [f"--mount=type=secret,id={secret}" for secret in _SECRETS]
    variables = {**_runtime_variables(image), **image.variables}
    start = ["/bin/bash", "-c", f'. {PREFIX}/{ACTIVATE} && exec "$@"', "--"]
    lines = [
        f"# In this folder: {build}",
        f"# Then: docker run --rm -it {gpus}IMAGE python",
        "",
        f"ARG INSTALLER_IMAGE={_INSTALLER_IMAGE}",
        f"ARG BASE_IMAGE={_BASE_IMAGE}",
        "",
        f"FROM {platform} ${{INSTALLER_IMAGE}} AS installer",
        f"ARG CHANNEL={image.channel}",
        *(f"COPY {_json(*copy)}" for copy in (image.plugin, image.lock, *image.inputs)),
        "RUN " + " \\\n    ".join([*mounts, "; \\\n    ".join(_install_steps(image))]),
        "",
        f"FROM {platform} ${{BASE_IMAGE}}",
        *(f"COPY --from=installer {_json(folder, folder)}" for folder in (PREFIX, *image.editable)),
        "RUN " + "; \\\n    ".join(_last_steps(image)),
        f"ENV PATH={PREFIX}/bin:/usr/local/nvidia/bin:${{PATH}}",
        *(f"ENV {variable}={_docker_value(value)}" for variable, value in variables.items()),
        f"ENTRYPOINT {_json(*start)}",
        'CMD ["bash"]',
    ]
    return "".join(f"{line}\n" for line in lines)


def apptainer_definition(image: Image, name: str) -> str:
    """Return the definition. `name` is its file name."""
    path = name if image.from_context == "." else f"{image.from_context}/{name}"
    build = shlex.join(["apptainer", "build", "image.sif", path])
    if image.to_context != ".":
        build = f"cd {shlex.quote(image.to_context)} && {build}"
    nvidia = {name: value for name, value in _runtime_variables(image).items() if name.startswith("NVIDIA_")}
    copies = [f'"{copy.source}" "{copy.target}"' for copy in (image.plugin, image.lock, *image.inputs)]
    # `apptainer build --bind` needs its target in each stage.
    setup = _section("setup", 'mkdir -p "${APPTAINER_ROOTFS:?}/run/secrets"')
    lines = [
        f"# In this folder: {build}",
        f"# Then: apptainer exec {'--nv ' if image.requirement else ''}image.sif python",
        "",
        "Bootstrap: {{ BOOTSTRAP }}",
        "From: {{ INSTALLER_IMAGE }}",
        "Stage: installer",
        *_section("arguments", "BOOTSTRAP=docker", f"INSTALLER_IMAGE={_INSTALLER_IMAGE}", f"CHANNEL={image.channel}"),
        *setup,
        *_section("files", *copies),
        *_section("post", "CHANNEL='{{ CHANNEL }}'", *_install_steps(image)),
        "",
        "Bootstrap: {{ BOOTSTRAP }}",
        "From: {{ BASE_IMAGE }}",
        "Stage: final",
        *_section("arguments", "BOOTSTRAP=docker", f"BASE_IMAGE={_BASE_IMAGE}"),
        *setup,
        *_section("files from installer", *(f'"{folder}" "{folder}"' for folder in (PREFIX, *image.editable))),
        *_section("post", *_last_steps(image)),
        *_section(
            "environment",
            *(f"export {variable}={shlex.quote(value)}" for variable, value in nvidia.items()),
            f". {PREFIX}/{ACTIVATE}",
        ),
        *_section("runscript", 'if [ "$#" = 0 ]; then set -- bash; fi', 'exec "$@"'),
    ]
    return "".join(f"{line}\n" for line in lines)


def _install_steps(image: Image) -> list[str]:
    python = f"{INSTALLER}/bin/python"
    lock = shlex.quote(image.lock.target)
    options = "".join(f" {option}" for option in image.options)
    return [
        "set -e +x",  # Apptainer would print each command, and with them the secret variables.
        'export PATH="$PATH:/opt/conda/bin"',
        "export CONDARC=/run/secrets/condarc PIP_CONFIG_FILE=/run/secrets/pip.conf NETRC=/run/secrets/netrc",
        "export CONDA_PKGS_DIRS=/opt/pkgs CONDA_REGISTER_ENVS=false PIP_NO_CACHE_DIR=1",
        "if [ -f /run/secrets/variables ]; then set -a; . /run/secrets/variables; set +a; fi",
        f'conda create -qy -p {INSTALLER} --override-channels -c "$CHANNEL" {shlex.join(image.installer)}',
        f"{python} -m pip install -q --root-user-action=ignore {image.plugin.target}",
        # With this variable empty, the install is for the lock's machines, whatever the build's host has.
        f"CONDA_OVERRIDE_CUDA= {python} -m conda gpu-create -qy -p {PREFIX} --lockfile {lock}{options}",
        f"{python} -m conda_gpu.environment.image {shlex.join([PREFIX, *image.editable])}",
        f"rm -rf /opt/pkgs {INSTALLER} {lock}",
    ]


def _last_steps(image: Image) -> list[str]:
    oldest = f'$(printf "%s\\n" "glibc {image.glibc}" "$(getconf GNU_LIBC_VERSION)" | sort -V | head -n 1)'
    too_old = f'echo "The lock needs glibc {image.glibc} or newer. Choose a newer BASE_IMAGE." >&2; exit 1'
    return [
        "set -e",
        f'if [ "{oldest}" != "glibc {image.glibc}" ]; then {too_old}; fi',
        f"library=$({PREFIX}/bin/python -c 'import os; print(os.path.dirname(os.__file__))')",
        # An image is often read-only, and Python would compile each module at every start. Some files are not meant to
        # be imported, and do not compile.
        f'{PREFIX}/bin/python -W ignore -m compileall -qq -j 0 "$library" || true',
    ]


def _runtime_variables(image: Image) -> dict[str, str]:
    if not image.requirement:
        return {}
    return {
        "NVIDIA_VISIBLE_DEVICES": "all",
        "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
        "NVIDIA_REQUIRE_CUDA": image.requirement,
        # Some Kubernetes clusters mount the driver here, and do not tell the loader.
        "LD_LIBRARY_PATH": "/usr/local/nvidia/lib64",
    }


def _section(title: str, *lines: str) -> list[str]:
    return ["", f"%{title}", *(f"    {line}" for line in lines)]


def _json(*words: str) -> str:
    return json.dumps(words, ensure_ascii=False)


def _docker_value(value: str) -> str:
    """Quote a value so that a Dockerfile takes it as it is."""
    for special in '\\"$':
        value = value.replace(special, f"\\{special}")
    return f'"{value}"'
