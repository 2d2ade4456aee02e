"""The manual against the installed command."""

import re
from pathlib import Path

import pytest

from efsync.cli.habits import ALWAYS_ON

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = (ROOT / "docs/commands.md").read_text()
FLAG = r"(?<![\w-])(--[a-z][a-z0-9-]+|-[A-Za-z0-9])(?![\w-])"


def listed(help_text, heading="[A-Z][^\n]*"):
    """The first column of sections of --help."""
    sections = re.findall(rf"^{heading}:\n(.*?)(?:\n\n|\Z)", help_text, re.M | re.S)
    return re.findall(r"^  (\S+(?: \S+)*)", "\n".join(sections), re.M)


def test_the_reference_has_exactly_the_commands_and_flags_of_help(efsync):
    top = efsync("--help").stdout
    commands = listed(top, "Commands")
    assert set(commands) == set(re.findall(r"`efsync ([a-z]+)", REFERENCE))
    helps = [top, *(efsync(command, "--help").stdout for command in commands)]
    offered = {flag for text in helps for row in listed(text) for flag in re.findall(FLAG, row)}
    prose = re.sub(r"```.*?```", "", REFERENCE, flags=re.S)
    documented = {flag for code in re.findall(r"`([^`]+)`", prose) for flag in re.findall(FLAG, code)}
    assert offered | set(ALWAYS_ON) == documented


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_pages_and_headings_that_exist(page):
    assert page == PAGES[0] or f"docs/{page.name}" in PAGES[0].read_text()
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
