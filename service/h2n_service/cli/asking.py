"""Where a file leaves its meaning open, an import shows the choices. On a terminal it asks, and goes on."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import typer
from typer.core import TyperGroup

from h2n.errors import H2NError

if TYPE_CHECKING:
    from h2n_service.files.rows import Doubt

FILES = "files"


class ImportGroup(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args and args[0] not in (*self.commands, "--help"):
            args = [FILES, *args]
        ctx.meta["h2n.arguments"] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> None:
        self.run(ctx, ctx.meta["h2n.arguments"])

    def run(self, ctx: Any, arguments: Sequence[str], unprinted: Sequence[str] = ()) -> list[str]:
        """One of the commands, again with each answer. Returns its arguments with those."""
        from h2n_service.cli.report import say
        from h2n_service.files.rows import Doubt

        name, *rest = arguments
        command, given = self.commands[name], len(rest)
        while True:
            try:
                with command.make_context(name, [*rest, *unprinted], parent=ctx) as own:
                    command.invoke(own)
                break
            except Doubt as doubt:
                rest += _ask(doubt, [name, *rest])
        if rest[given:]:
            say(f"Next time, run: {command_line([name, *rest])}", problem=True)
        return [name, *rest]


def command_line(arguments: Sequence[str]) -> str:
    """Without a key, as it may be pasted anywhere."""
    secret = {place + 1 for place, each in enumerate(arguments) if each == "--admin-key"}
    shown = [each for place, each in enumerate(arguments) if place not in secret and not each.startswith("--admin-key")]
    return shlex.join(["h2n", "import", *shown])


def _ask(doubt: Doubt, arguments: Sequence[str]) -> list[str]:
    from h2n_service.cli.report import say

    # Standard input may be the file, which cannot be read again.
    can_ask = sys.stdin.isatty() and sys.stderr.isatty() and "-" not in arguments and bool(doubt.choices)
    if not can_ask:
        for line in str(doubt).splitlines():
            say(line, problem=True)
        raise H2NError(f"Nothing was imported. Add your choice to: {command_line(arguments)}")
    for line in [doubt.question, *(f"  {number}. {meaning}" for number, (meaning, _) in enumerate(doubt.choices, 1))]:
        say(line, problem=True)
    while True:
        answer = typer.prompt("Which ones? Separate them with spaces" if doubt.takes_several else "Which one", err=True)
        numbers = [int(each) if each.isdecimal() else 0 for each in answer.replace(",", " ").split()]
        if (
            numbers
            and all(0 < each <= len(doubt.choices) for each in numbers)
            and (doubt.takes_several or not numbers[1:])
        ):
            return [flag for number in numbers for flag in doubt.choices[number - 1][1]]
