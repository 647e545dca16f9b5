"""Removes secrets from the URLs that are stored or shown, and expands the variables in the URLs that are used."""

from __future__ import annotations

import os
import re

#: A remote address in running text. The punctuation after it is not part of it.
_ADDRESS = re.compile(r"\b(?![\w+]{0,20}file:)[a-zA-Z][a-zA-Z0-9+.-]{0,20}://\S*[^\s.,:;'\")]")
_USER = re.compile(r"(?<=://)([^/\s]*)@")
#: conda's /t/TOKEN. It must not match a wheel that is filed under its first letter: /t/tqdm/tqdm-4.0-py3-none-any.whl.
_CONDA_TOKEN = re.compile(r"(?<=\w)/t/(?![tT][\w.-]*/[^/]+\.whl)(?:[\w-]+|<TOKEN>)(?=/)")
#: The parts of a query that say which file is meant. Any other part may be a key or a signature.
_HARMLESS_QUERY = re.compile(r"(ref|sha|at|path|format|raw|download|inline|version)=[^&]*|[\w-]+=(\$\{\w+\})?")
_PIP_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_CONDA_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)\}?", re.ASCII)
_ANY_VARIABLE = re.compile(r"\$\{(\w+)\}", re.ASCII)
_SECRET_NAME = re.compile(r"SECRET|PASSW|CREDENTIAL|APIKEY|(^|_)(TOKEN|KEY|PASS|PWD?|PIN|AUTH|PAT)($|_)", re.IGNORECASE)
#: A path segment that looks like a token: it is long, and mixes letters with digits.
_TOKEN_LIKE = re.compile(r"(?<=[^/]/)(?=[\w=~-]*\d)(?=[\w=~-]*[a-zA-Z])[\w=~-]{16,}(?![^/\s#?])")
_KNOWN_TOKENS = re.compile(
    r"(?i)\b(?:hf_|gh[pousr]_|github_pat_|glpat-|pypi-|sk-|xox[bp]-|AKIA)[\w-]{16,}"
    r"|(?<=bearer )\S+|(?:(?<=token=)|(?<=secret=)|(?<=password=)|(?<=key=)|(?<=signature=))[^\s&]+"
)
#: A shorter value is not replaced wherever it appears, since it may be an ordinary part of another address.
_MIN_SECRET_LENGTH = 12

#: Maps each value that this process has expanded to the text that `scrubbed` writes in its place.
_written_as: dict[str, str] = {}


def expand_pip_variables(text: str) -> str:
    """Fill in `${NAME}`, as pip does. `scrubbed` takes the values out again."""
    return _expand(text, _PIP_VARIABLE)


def expand_conda_variables(text: str) -> str:
    """Fill in `${NAME}` and `$NAME`, as conda does. `scrubbed` takes the values out again."""
    return _expand(text, _CONDA_VARIABLE)


def expand_scrubbed_variables(text: str) -> str:
    """Fill in the variables that `scrubbed` wrote. One that is not set stays as it is."""
    return _expand(text, _ANY_VARIABLE)


def variables_in(text: str) -> list[str]:
    """Return the name of each `${NAME}`."""
    return list(dict.fromkeys(_ANY_VARIABLE.findall(text)))


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def without_credentials(text: str) -> str:
    """Remove the user, password, conda token and secret query parameters from each address in `text`."""
    return _ADDRESS.sub(lambda address: _strip_credentials(address[0]), text) if "://" in text else text


def scrubbed(text: str) -> str:
    """Return `text` as it may be stored or shown: with no credentials, and with `${NAME}` for a variable's value."""
    if "://" not in text:
        return text
    replacements = _secrets_in_environment() | _written_as
    longest_first = sorted(replacements.items(), key=lambda pair: -len(pair[0]))

    def scrub(found: re.Match[str]) -> str:
        address = _strip_credentials(found[0])
        for value, written in longest_first:
            if value in address and ("://" in written or "://" not in value):
                address = re.sub(rf"{re.escape(value)}(?![\w.-])", written.replace("\\", r"\\"), address)
        return address

    return _ADDRESS.sub(scrub, text)


def redacted(text: str) -> str:
    """Scrub the text, and also remove whatever only looks like a token.

    The addresses may no longer work, so use this only for text that is to be posted in public.
    """
    text = _ADDRESS.sub(lambda address: _TOKEN_LIKE.sub("<removed>", address[0]), scrubbed(text))
    return _KNOWN_TOKENS.sub("<removed>", text)


def _secrets_in_environment() -> dict[str, str]:
    """Map the value of each environment variable that seems to hold a token to its `${NAME}`.

    A shell expands variables before conda sees the address, so a variable's name is the only sign of a token.
    """
    return {
        value: f"${{{name}}}"
        for name, value in os.environ.items()
        if is_secret_name(name) and len(value) >= _MIN_SECRET_LENGTH and re.fullmatch(r"(?=.*\d)[\w.=~-]+", value)
    }


def _strip_credentials(address: str) -> str:
    if "ssh" in address.partition(":")[0]:
        # ssh needs the user's name, which is no secret.
        address = _USER.sub(lambda user: user[1].partition(":")[0] + "@", address)
    else:
        address = _USER.sub("", address)
    location, hash_mark, fragment = _CONDA_TOKEN.sub("", address).partition("#")
    path, _, query = location.partition("?")
    kept = "&".join(part for part in query.split("&") if _HARMLESS_QUERY.fullmatch(part))
    if kept:
        path += f"?{kept}"
    return path + hash_mark + fragment


def _expand(text: str, variable: re.Pattern[str]) -> str:
    """Expand the variables in the text, and record their values so that `scrubbed` can remove them again."""
    for found in variable.finditer(text):
        name = found[1]
        value = os.environ.get(name, "")
        if "://" in value:
            # The variable holds a whole address. The files may lie elsewhere on that host, under the same token.
            for number, token in enumerate(_TOKEN_LIKE.findall(value)):
                _written_as.setdefault(token, f"${{{name}_TOKEN{number or ''}}}")
        elif len(value) >= _MIN_SECRET_LENGTH:
            _written_as[value] = f"${{{name}}}"
        elif value:
            # A short value is recorded together with the start of its address, so that other addresses stay intact.
            address = re.search(r"\w+://\S*$", text[: found.end()])
            if address:
                with_values = _strip_credentials(_substitute(address[0], variable))
                _written_as[with_values] = variable.sub(r"${\1}", _strip_credentials(address[0]))
    return _substitute(text, variable)


def _substitute(text: str, variable: re.Pattern[str]) -> str:
    """Replace each variable with its value. One that is unset or empty stays as it is."""
    return variable.sub(lambda found: os.environ.get(found[1]) or found[0], text)
