"""The code in the docs runs, and their links lead somewhere."""

import re
import shutil
from pathlib import Path

import pytest

from workbench.analyses.runner.study import table_path

ROOT = Path(__file__).parent.parent
PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
}
CODE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if CODE.search(text)])
def test_code_runs(page, tmp_path, monkeypatch):
    shutil.copy(table_path("penguins"), tmp_path)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "docs"}
    exec(compile("\n".join(CODE.findall(PAGES[page])), page, "exec"), namespace)
    for name, value in list(namespace.items()):
        if name.startswith("test_"):
            value()


@pytest.mark.parametrize("page", PAGES)
def test_links_exist(page):
    prose = re.sub(r"```.*?```|`.*?`", "", PAGES[page], flags=re.DOTALL)
    links = [link for link in re.findall(r"\]\(([^)#]+)", prose) if "://" not in link]
    assert [link for link in links if not ((ROOT / page).parent / link).exists()] == []
