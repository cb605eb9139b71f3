"""The documentation's examples run, and its links exist."""

import re
import runpy

import pytest
from helpers import ROOT
from pages import PAGES, PAGES_REQUIRING_THIRD_PARTY, run_examples

# Each shell example starts an interpreter, so the pages other than the README are in the slow tier.
SELF_CONTAINED_PAGES = [
    pytest.param(page, id=page.name, marks=[] if page.name == "README.md" else [pytest.mark.slow])
    for page in PAGES
    if page not in PAGES_REQUIRING_THIRD_PARTY
]
RELATIVE_LINK_PATTERN = r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)"  # Groups: the path and the anchor.


def get_heading_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", SELF_CONTAINED_PAGES)
def test_page_examples_print_documented_output(page, tmp_path):
    run_examples(page, tmp_path)


@pytest.mark.parametrize("example", ["$ false\n", "$ true\n$ echo $?\n1\n", "$ echo a\nb\n"])
def test_run_examples_with_wrong_status_or_output_fails(example, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"```console\n{example}```\n")
    with pytest.raises(AssertionError):
        run_examples(page, tmp_path)


def test_relative_links_point_to_existing_files_and_anchors():
    for page in PAGES:
        for target, anchor in re.findall(RELATIVE_LINK_PATTERN, page.read_text(encoding="utf-8")):
            path = page.parent / target if target else page
            assert path.exists(), target
            if anchor:
                assert anchor in get_heading_anchors(path), (page.name, target, anchor)


def test_generated_reference_pages_are_up_to_date():
    generator = runpy.run_path(str(ROOT / "tools/generate_reference.py"))
    for path, expected_text in generator["generate_pages"]().items():
        is_current = path.read_text(encoding="utf-8") == expected_text
        assert is_current, f"{path.name} is out of date: run python3 tools/generate_reference.py"
