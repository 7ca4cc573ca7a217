"""The page that goes from an idea to a paper, run as it is written, but with short trainings."""

import re
import shlex
import subprocess
from pathlib import Path

from tests.pictures import write_pairs

PAGE = Path(__file__).parents[1] / "docs/paper.md"


def test_the_page_ends_in_a_table_and_a_figure(cli, users_module):
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    for folder, name in zip(write_pairs(Path(), 20), ("before", "after"), strict=True):
        folder.rename(name)
    for _, text in (block for block in blocks if block[0] != "sh"):
        Path(text.split()[1]).write_text(text)
    # The shell only spells out the commands, which are quicker to run in this process.
    script = "".join(['benchkit() { printf "%q " "$@"; echo; }\n', *(text for kind, text in blocks if kind == "sh")])
    for line in subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True).stdout.splitlines():
        words = shlex.split(line.replace("1920x1080", "96x64"))
        cli("", *words, *["--set", "epochs=3"] * (words[0] == "run"))

    table = Path("table.tex").read_text("utf-8")
    assert all(each in table for each in ("3D LUT", "Ours, no flatness", r"\textbf", r"\underline", r"\pm"))
    assert Path("compare.pdf").read_bytes().startswith(b"%PDF")
    assert "mine:flatness" in Path("runs/report/ablations.tex").read_text("utf-8")
    assert any(Path("runs/report").glob("curves*.png"))
