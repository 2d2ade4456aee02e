"""Gives typer the flags that config/options.py declares, and lays them out in --help."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any

import typer
from typer.core import TyperCommand

from efsync.cli import habits
from efsync.config.flags import SWITCH, Flag, Group
from efsync.config.options import flag, flags_in
from efsync.config.spelling import nearest

EVERYDAY = "Everyday options"

# The library has no keywords for these, as it prints nothing.
_PRINTING = {
    "quiet": Flag(
        Group.OUTPUT, SWITCH, "Print only errors, and warnings about what was not kept.", "--quiet -q"
    ),
    "json": Flag(Group.OUTPUT, SWITCH, "Write JSON lines to stdout, and nothing else."),
}


_Function = Callable[..., None]
_TAKEN: dict[_Function, Sequence[Group | str]] = {}


def takes(wanted: Sequence[Group | str]) -> Callable[[_Function], _Function]:
    """Declares a command's shared flags, or groups of them. Its **flags gets those that were given."""

    def decorate(function: _Function) -> _Function:
        _TAKEN[function] = wanted
        return function

    return decorate


def with_flags(function: _Function, arguments: Sequence[str] | None) -> _Function:
    """The command as typer needs it, with a parameter for each flag that the arguments may use."""
    *own, _ = inspect.signature(function).parameters.values()
    shared = flags_in(_TAKEN[function]) | _PRINTING

    @wraps(function)
    def command(**values: Any) -> None:
        function(**{name: value for name, value in values.items() if name not in shared or value is not None})

    offered = shared if arguments is None else _mentioned(shared, arguments)
    command.__signature__ = inspect.Signature([*own, *_parameters(offered)])  # type: ignore[attr-defined]
    return command


def _mentioned(flags: dict[str, Flag], arguments: Sequence[str]) -> dict[str, Flag]:
    """All of them if help or a suggestion may be needed."""
    names = {each: name for name in flags for each in _spellings(name, flags[name]).replace("/", " ").split()}
    long = {word.partition("=")[0] for word in arguments if word.startswith("--")}
    short = {f"-{letter}" for word in arguments if word[:1] == "-" != word[1:2] for letter in word[1:]}
    if "-h" in short or not long <= names.keys():
        return flags
    used = {names.get(spelling) for spelling in long | short}
    return {name: declared for name, declared in flags.items() if name in used}


def _spellings(name: str, declared: Flag) -> str:
    return declared.spellings or flag(name)


def _parameters(flags: dict[str, Flag]) -> Iterator[inspect.Parameter]:
    for name, declared in flags.items():
        option = typer.Option(
            None,
            *_spellings(name, declared).split(),
            help=declared.help,
            metavar=declared.value.metavar or None,
            rich_help_panel=EVERYDAY if declared.everyday else declared.group.value,
            autocompletion=_completer(declared.value.choices),
        )
        yield inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=option, annotation=declared.value.typed_as
        )


def _completer(choices: Sequence[str]) -> Callable[[], Sequence[str]] | None:
    return (lambda: choices) if choices else None


def library_keywords(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if name not in _PRINTING}


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        """typer draws headings only with rich, which is slow to load. A command's own flags come first."""
        sections: dict[str, list[Any]] = {name: [] for name in (EVERYDAY, *(group.value for group in Group))}
        for parameter in self.get_params(ctx):
            if parameter.param_type_name == "option" and (row := parameter.get_help_record(ctx)):
                heading = (
                    Group.OUTPUT.value
                    if parameter.name == "help"
                    else getattr(parameter, "rich_help_panel", "")
                )
                sections[heading or EVERYDAY].append(row)
        for heading, rows in sections.items():
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Where a flag of another tool is the cause of an error, the message gives efsync's way."""
        targets = [each for parameter in self.params if parameter.name == "into" for each in parameter.opts]
        if advice := habits.advice_on_cluster(args, [*ctx.help_option_names, *targets]):
            ctx.fail(advice)
        ctx.allow_extra_args = True
        try:
            extra = super().parse_args(ctx, args)
        except typer.TyperException as error:
            advice = habits.advice_on(error, self.name or "")
            is_unknown = hasattr(error, "possibilities")  # typer's own suggestions, which are often far off
            if is_unknown and not advice:
                spellings = [each for p in self.get_params(ctx) for each in (*p.opts, *p.secondary_opts)]
                near = nearest(
                    getattr(error, "option_name", ""), [each for each in spellings if each[:2] == "--"]
                )
                advice = f"Did you mean {near}?" if near else ""
            if advice or is_unknown:
                ctx.fail(
                    f"{error.format_message().partition(' (Possible')[0].rstrip('.')}. {advice}".rstrip()
                )
            raise
        if extra and not ctx.resilient_parsing:
            ctx.fail(f"Too many paths, from {extra[0]!r} on. If a path has spaces, quote it.")
        return extra
