import pytest

from memadmin.core.web.pagination import PAGE_SIZE, paginate


@pytest.mark.parametrize("length", [0, PAGE_SIZE, PAGE_SIZE + 1, 2 * PAGE_SIZE + 1])
def test_next_leads_through_every_row_once_and_to_no_empty_page(rf, length):
    rows, pages, address = list(range(length)), [], "/list/"
    while address:
        page, pager = paginate(rf.get(address), rows)
        pages.append(page)
        address = pager.next
    assert [row for page in pages for row in page] == rows
    assert pages[-1] or not rows


def test_a_saved_link_opens_at_its_offset_and_leads_back(rf):
    page, pager = paginate(rf.get("/list/?show=all&after=50&after=100&open=7"), range(120))
    assert (page, pager.previous, pager.next) == (list(range(100, 120)), "/list/?show=all&after=50", "")
