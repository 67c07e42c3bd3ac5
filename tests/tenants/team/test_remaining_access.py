import pytest
from django.core.management import CommandError

from tests.factories import StaffFactory
from tests.pages import url
from tests.tenants.steps import ANA, invite, join, reach

GONE, STILL = "no access here now", "still has access here"


def remove(admin, member, at=None):
    return admin.post(url("member", member.pk, at=at), {"act": "remove_all"}, follow=True)


def reload(admin, page):
    return admin.get(page.wsgi_request.get_full_path())


def test_no_access_is_claimed_only_while_it_is_true(sign_in, app, other_app):
    operator, ana = sign_in(), StaffFactory(email=ANA, role="support", tenant=app)
    StaffFactory(email=ANA, role="support", tenant=other_app)
    page = remove(operator, ana, at=app.path)
    assert GONE in page.text

    StaffFactory(email=ANA)
    assert (GONE in reload(operator, page).text, STILL in reload(operator, page).text) == (False, True)


def test_a_role_further_up_is_named_before_and_after_to_whoever_manages_it(sign_in, app):
    owner, ana = sign_in("admin", app.org), StaffFactory(email=ANA, role="support", tenant=app)
    StaffFactory(email=ANA, role="privacy", tenant=app.project)
    assert "Privacy at bot" in owner.get(url("member", ana.pk, at=app.path)).text

    page = reload(owner, remove(owner, ana, at=app.path))
    assert (STILL in page.text, GONE in page.text) == (True, False)
    assert url("member", ana.pk, at=app.project.path) in page.text


def test_a_second_account_with_the_address_is_named(admin, app):
    second = join(admin, app)
    page = remove(admin, StaffFactory(email=ANA, role="viewer", tenant=app))
    assert reach(second) == [app.path]
    assert all(words in page.text for words in (STILL, "Another account", url("member", second.staff.pk)))


def test_an_invitation_further_up_is_named(sign_in, app):
    invite(operator := sign_in(), app.org)
    page = remove(operator, StaffFactory(email=ANA, role="viewer", tenant=app), at=app.path)
    assert ("accepting an invitation" in page.text, GONE in page.text) == (True, False)


def test_a_partners_admin_is_told_the_same_whoever_works_further_up(admin, app, other_app):
    for tenant in (app.org, other_app):
        StaffFactory(email=ANA, role="admin", tenant=tenant)
    told = []
    for email in (ANA, "bo@example.com"):
        page = remove(admin, StaffFactory(email=email, role="viewer", tenant=app))
        told.append(page.text.partition(f"<h1>{email}</h1>")[2].partition("Back to staff")[0])
    assert told[0] == told[1]
    assert ("A role further up would also give access" in told[0], GONE in told[0]) == (True, False)


def test_the_page_names_nobody_who_was_not_removed_here(admin, rival, other_app):
    former = StaffFactory(role="viewer", tenant=other_app)
    remove(rival, former)
    assert [admin.get(url("removed_member", pk)).status_code for pk in (former.pk, rival.staff.pk, 999)] == [404] * 3


def test_the_command_names_the_access_that_is_left(run, admin, app):
    join(admin, app)
    StaffFactory(email=ANA, role="viewer", tenant=app.org)
    run("staff", "remove", ANA, "--at", app.path)
    assert "still has access there, as viewer at acme." in run.stderr
    with pytest.raises(CommandError, match="This address still has access there"):
        run("staff", "remove", ANA, "--at", app.path)
    run("staff", "remove", ANA)
    assert "no access there now" in run.stderr
