"""Runs the examples in the manual."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("crates/*/README.md")]


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def find_shell_examples(page):
    """Skip blocks that build or install, which `cargo xtask test` does itself."""
    return [
        block
        for block in find_code_blocks(page, "sh")
        if not re.search(r"^(cargo|pip) ", block, re.M)
    ]


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if find_shell_examples(p) or find_code_blocks(p, "python")],
    ids=lambda p: str(p.relative_to(ROOT)),
)
def test_page_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(os.environ["CEILNET"]).parent), prepend=os.pathsep)
    process = subprocess.run(
        ["bash", "-ec", "\n".join(find_shell_examples(page))], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    for expected_output in find_code_blocks(page, "text"):
        assert expected_output in process.stdout
    exec("\n".join(find_code_blocks(page, "python")), {"__name__": "page"})


def test_relative_links_resolve():
    for page in [*PAGES, ROOT / "docs/paper/report.md"]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page}: {target}"
