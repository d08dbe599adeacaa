import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def links(page):
    return [
        (page.parent / target).resolve() for target in re.findall(r"\]\((?!\w+:|#)([^)#]+)", page.read_text())
    ]


def test_every_link_leads_somewhere():
    assert [(page.name, target.name) for page in PAGES for target in links(page) if not target.exists()] == []


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) - set(links(PAGES[0])) == set()
