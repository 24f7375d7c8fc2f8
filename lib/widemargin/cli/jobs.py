"""From the command line and a job file to a command's checked options."""

import argparse
import difflib
import tomllib
from collections.abc import Collection, Sequence
from typing import Any, NoReturn

from widemargin.cli.commands import COMMANDS, command
from widemargin.cli.options import Job, Option
from widemargin.core.errors import InputError

MAX_JOB_FILE = 1 << 20
_USAGE = "widemargin [Spark options] COMMAND [options]"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def overview() -> str:
    lines = [f"  {name:<10}{_summary(name)}" for name in COMMANDS]
    closing = "Spark options are those of spark-submit. For a command's options: widemargin COMMAND --help"
    return "\n".join([f"usage: {_USAGE}", "", *lines, "", closing])


def parse(name: str, arguments: Sequence[str]) -> Job:
    """Flags win over the job file's section for the command, and that over the file's shared keys."""
    if name not in COMMANDS:
        raise InputError(f"unknown command {name!r}: {_hint(name, COMMANDS)}")
    options: dict[str, Option] = {option.name: option for option in command(name).OPTIONS}
    typed, unknown = _parser(name).parse_known_args(arguments)
    if unknown:
        flags = [f"--{key}" for key in [*options, "config", "verbose"]]
        raise InputError(f"{name} does not take {unknown[0]!r}: {_hint(unknown[0].partition('=')[0], flags)}")
    given = _from_file(typed.config, name) if typed.config else []
    given += [
        (f"--{key}", key, options[key].from_flag(text)) for key in options if (text := vars(typed)[key]) is not None
    ]
    values: dict[str, Any] = {
        key: {} if option.kind is dict else False if option.kind is bool else option.default
        for key, option in options.items()
    }
    for where, key, value in given:
        value = options[key].checked(value, where)
        values[key] = values[key] | value if isinstance(value, dict) else value
    if missing := [f"--{key}" for key, option in options.items() if option.required and values[key] is None]:
        raise InputError(f"{name} needs {', '.join(missing)}")
    return Job(verbose=typed.verbose, **{key.replace("-", "_"): value for key, value in values.items()})


def _summary(name: str) -> str:
    return (command(name).__doc__ or "").partition("\n")[0]


def _parser(name: str) -> argparse.ArgumentParser:
    parser = _Parser(f"widemargin {name}", description=command(name).__doc__, allow_abbrev=False)
    for option in command(name).OPTIONS:
        notes = ["required"] * option.required + [", ".join(option.choices)] * bool(option.choices)
        notes += [f"default: {option.default}"] * (option.default is not None)
        text = (option.help + f" ({'; '.join(notes)})" * bool(notes)).replace("%", "%%")
        if option.kind is bool:
            parser.add_argument(f"--{option.name}", dest=option.name, help=text, action="store_const", const=True)
        else:
            action = "append" if option.kind is dict else "store"
            parser.add_argument(f"--{option.name}", dest=option.name, help=text, action=action, metavar=option.metavar)
    parser.add_argument("--config", metavar="FILE", help="a TOML job file with these options as its keys")
    parser.add_argument("--verbose", action="store_true", help="show the traceback of an error")
    return parser


def _from_file(path: str, name: str) -> list[tuple[str, str, Any]]:
    """The file's entries that concern a command, as (place, option, value). Those of other commands must exist too."""
    document = _load(path)
    keys = {other: [option.name for option in command(other).OPTIONS] for other in COMMANDS}
    sections = {key: document.pop(key) for key in COMMANDS if isinstance(document.get(key), dict)}
    every_key = sorted({key for names in keys.values() for key in names})
    entries = []
    for section, table in [("", document), *sections.items()]:
        for written, value in table.items():
            key, known = written.replace("_", "-"), keys.get(section, every_key)
            place = f"{path}: {f'[{section}] ' * bool(section)}{written}"
            if key not in known:
                raise InputError(f"{place} is not an option: {_hint(key, known if section else [*known, *COMMANDS])}")
            if section in ("", name) and key in keys[name]:
                entries.append((place, key, value))
    return entries


def _load(path: str) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_JOB_FILE + 1)
        if len(text) > MAX_JOB_FILE:
            raise ValueError("it is larger than 1 MiB")
        document = tomllib.loads(text)
        repr(document)  # refuses a number that is too long for a message
        return document
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"the job file {path} cannot be read: {getattr(error, 'strerror', None) or error}") from error


def _hint(word: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(word[:100], known, 1)
    return f"did you mean {close[0]}?" if close else f"the choices are {', '.join(known)}"
