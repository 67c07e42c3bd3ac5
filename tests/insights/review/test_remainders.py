import pytest

from memadmin.insights.review.remainders import find_remainder, lists_more

SEATTLE = "Lives in Seattle"


@pytest.mark.parametrize(
    ("going", "kept", "left"),
    [
        ("Lives in Denver", SEATTLE, ""),
        ("I moved to Denver.", SEATTLE, ""),
        ("Lives in St. Louis", SEATTLE, None),
        ("Has two kids", "Has three kids", ""),
        ("Eats red meat", "Does not eat meat", ""),
        ("Lives in Denver and has a red bike", "Lives in Seattle and has a red bike", ""),
        ("Lives in Denver and is allergic to peanuts", SEATTLE, "Is allergic to peanuts"),
        ("Lives in Denver, allergic to peanuts", SEATTLE, "Allergic to peanuts"),
        ("Lives in Denver; takes insulin at 8 pm", SEATTLE, "Takes insulin at 8 pm"),
        ("Is allergic to peanuts and shellfish. Lives in Denver.", SEATTLE, "Is allergic to peanuts and shellfish."),
        ("I live in Denver and am allergic to peanuts.", SEATTLE, "I am allergic to peanuts."),
        ("Maya lives in Denver and has a dog", "Maya lives in Seattle", "Maya has a dog"),
        ("Does not eat meat and is allergic to peanuts", "Eats meat", "Is allergic to peanuts"),
    ],
)
def test_only_the_part_in_conflict_goes(going, kept, left):
    assert find_remainder(going, kept) == left


@pytest.mark.parametrize(
    ("going", "kept"),
    [
        ("Lives in Denver with a guide dog", SEATTLE),
        ("Works at Acme remotely", "Works at Globex"),
        ("Lives in Denver because of her asthma", SEATTLE),
        ("Lives in Denver and likes it there", SEATTLE),
        ("Likes tea and coffee", "Does not like tea"),
        ("Does not eat meat and like fish", "Eats meat"),
        ("Her sister lives in Denver. She is allergic to peanuts.", "Her sister lives in Seattle"),
        ("Lives in Denver. " + "Likes tea. " * 400, SEATTLE),
    ],
    ids=lambda text: text[:40],
)
def test_a_text_is_not_cut_where_that_could_lose_a_fact_or_make_one_up(going, kept):
    assert find_remainder(going, kept) is None


def test_a_near_duplicate_with_a_longer_list_says_more():
    short, long = "Is allergic to peanuts", "Is allergic to peanuts and shellfish"
    assert (lists_more(long, short), lists_more(short, long)) == (True, False)
