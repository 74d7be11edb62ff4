"""Write docs/options.md from the commands' own help.

Run it after changing a command: python scripts/write_options.py
"""

import inspect
import re
from collections import defaultdict
from pathlib import Path
from typing import Literal, get_args, get_origin

from mmil.cli.help import COMMAND_GROUPS, OPTION_GROUPS
from mmil.cli.printing import AS_TEXT
from mmil.commands import public
from mmil.options import command_name, flag

PAGE = Path(__file__).resolve().parents[1] / "docs/options.md"
HEAD = """# Commands and options

<!-- Written by scripts/write_options.py, from the stages' signatures. -->

`mmil COMMAND --help` says the same. In Python, `--true-boxes` is `true_boxes=`. Options that several commands share are
described once, [at the end](#shared-options).
"""
TABLE = "| | |\n|---|---|"


def typed(parameter):
    """The option as it is typed, with a placeholder for its value."""
    kind, help = get_args(parameter.annotation)
    kind = get_args(kind)[0] if type(None) in get_args(kind) else kind
    if parameter.kind is not parameter.KEYWORD_ONLY and parameter.name != "out":
        return help.metavar or parameter.name.upper() + "..." * (get_origin(kind) is list)
    name = "-o" if parameter.name == "out" else flag(parameter.name)
    if kind is bool:
        return f"--no-{name[2:]}" if parameter.default else name
    if get_origin(kind) is Literal:
        return f"{name} {'|'.join(get_args(kind))}"
    return f"{name} {help.metavar or {int: 'N', float: 'X', Path: 'PATH'}.get(kind, 'TEXT')}"


def row(parameter):
    text, default = get_args(parameter.annotation)[1].text, parameter.default
    if default is True:
        text = f"Turns this off: {text}"
    elif default is parameter.empty:
        text += " Required." * typed(parameter).startswith("-")
    elif default is not None and default is not False:
        text += f" Default: {default}."
    return "| `{}` | {} |".format(*(cell.replace("|", r"\|") for cell in (typed(parameter), text)))


def page():
    commands = [name for names in COMMAND_GROUPS.values() for name in names.split()]
    rows = {
        name: {each.name: row(each) for each in inspect.signature(public(name)).parameters.values()}
        for name in commands
    }
    users = defaultdict(list)
    for name in commands:
        for option, text in rows[name].items():
            users[option, text].append(name)
    heading_of = {option: heading for heading, options in OPTION_GROUPS.items() for option in options.split()}
    shared = {}  # where commands word an option differently, the commonest wording
    for (option, text), names in sorted(users.items(), key=lambda item: len(item[1])):
        if len(names) > 1 and option in heading_of:
            shared[option] = text

    parts = [HEAD]
    for name in commands:
        about = re.sub(r"Example: (.*)", r"```\n\1\n```", inspect.getdoc(public(name)))
        own = [text for option, text in rows[name].items() if shared.get(option) != text]
        own += ["| `--json` | Print JSON. |"] * (name in AS_TEXT)
        parts += [f"## {command_name(name)}\n", f"{about}\n", "\n".join([TABLE, *own, ""])]
        if others := [f"`{flag(option)}`" for option, text in rows[name].items() if shared.get(option) == text]:
            parts.append(f"Shared: {', '.join(others)}.\n")
    parts.append("## Shared options\n")
    for heading, options in OPTION_GROUPS.items():
        if texts := [shared[option] for option in options.split() if option in shared]:
            parts += [f"### {heading}\n", "\n".join([TABLE, *texts, ""])]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
