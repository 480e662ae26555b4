import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
_WITH_EXAMPLES = [
    "api",
    "architecture",
    "formats",
    "gpu",
    "hindsight",
    "labels",
    "methods",
    "shapes",
]


@pytest.mark.parametrize(
    "page",
    ["README.md", *(f"docs/{name}.md" for name in _WITH_EXAMPLES)],
)
def test_the_examples_run_and_their_assertions_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert any("assert" in example for example in examples)
    exec(compile("\n".join(examples), page, "exec", dont_inherit=True), {"__name__": __name__})


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                slugs = [
                    re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
                ]
                assert anchor in slugs, f"{page.name}: {file}#{anchor}"
