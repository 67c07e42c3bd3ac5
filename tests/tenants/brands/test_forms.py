import io

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from PIL import Image

from memadmin.core.access import COMMAND
from memadmin.tenants.brands import appearance
from tests.barriers import barrier
from tests.pages import Page, url
from tests.tenants.brands.test_brands import HOST, fresh, on_host, picture
from tests.tenants.steps import invite


@pytest.fixture(params=["tab", "partner flow"])
def address(request, app):
    return url("brand", at=app.path) if request.param == "tab" else url("partner_brand", app.pk, at=app.path)


@pytest.fixture
def hosted(app):
    appearance.save_brand(COMMAND, app, {"host": HOST, "logo": picture()})
    return app


def resend(client, page, **typed):
    """Send the brand form as a browser would, with no file chosen again."""
    inputs = [attrs for tag, attrs in Page(page).elements if tag == "input" and "name" in attrs]
    sent = [attrs for attrs in inputs if attrs["type"] in ("text", "hidden") or "checked" in attrs]
    data = {attrs["name"]: attrs.get("value") or "on" * ("checked" in attrs) for attrs in sent}
    return client.post(page.wsgi_request.get_full_path(), data | typed)


def upload(colour):
    return SimpleUploadedFile("a.png", picture(size=(20, 20), colour=colour))


def colour_of(token):
    return Image.open(io.BytesIO(appearance.get_png(token))).getpixel((0, 0))[:3]


def test_chosen_images_outlast_errors_and_are_saved_with_the_rest(admin, app, address):
    page = admin.post(address, {"accent": "no", "logo": upload("red"), "favicon": upload("blue")})
    page = resend(admin, page, accent="still no", logo=SimpleUploadedFile("a.png", b"<html>"))
    assert (set(page.context["form"].errors), fresh(app).logo) == ({"accent", "logo"}, "")

    assert resend(admin, page, accent="#0f766e").status_code == 302
    assert [colour_of(fresh(app).logo), colour_of(fresh(app).favicon)] == [(255, 0, 0), (0, 0, 255)]


def test_a_kept_image_can_be_replaced_or_removed(admin, app, address):
    page = admin.post(address, {"accent": "no", "logo": upload("red"), "favicon": upload("red")})
    assert "Remove the favicon" in page.text
    resend(admin, page, accent="", logo=upload("blue"), remove_favicon="on")
    assert (colour_of(fresh(app).logo), fresh(app).favicon) == ((0, 0, 255), "")


def test_a_logo_chosen_in_place_of_a_removed_one_outlasts_an_error(admin, hosted, address):
    page = admin.post(address, {"host": HOST, "accent": "no", "remove_logo": "on", "logo": upload("blue")})
    resend(admin, page, accent="")
    assert colour_of(fresh(hosted).logo) == (0, 0, 255)


@pytest.mark.parametrize("kept", ["data:image/png;base64,PHN2Zz4=", "é", "x"])
def test_a_kept_image_is_checked_as_an_upload_is(admin, app, kept):
    assert list(admin.post(url("brand"), {"kept_logo": kept}).context["form"].errors) == ["logo"]


@pytest.mark.parametrize("new_host", ["new.test", ""])
def test_a_host_is_given_up_only_after_a_warning_that_counts_who_is_cut_off(admin, hosted, address, new_host):
    invite(admin, hosted)
    warned = admin.post(address, {"host": new_host, "product_name": "Globex", "logo": upload("blue")})
    for words in (f"cuts off everyone who uses {HOST}", "1 member of staff", "1 unused invitation", "Agents that"):
        assert words in warned.text
    assert resend(admin, warned).status_code == 200
    assert fresh(hosted).brand == hosted.brand

    assert resend(admin, warned, leaving=HOST).status_code == 302
    saved = fresh(hosted)
    assert (saved.host, saved.product_name, colour_of(saved.logo)) == (new_host, "Globex", (0, 0, 255))


def test_a_first_host_and_another_spelling_of_it_need_no_confirmation(admin, app, address):
    assert [admin.post(address, {"host": host}).status_code for host in (HOST, f"https://{HOST.upper()}/")] == [302] * 2


@pytest.mark.parametrize(("new_host", "leads_to"), [("new.test", "http://new.test/"), ("", "http://ours.test/")])
def test_a_change_made_on_the_old_host_ends_on_a_page_with_a_link(admin, hosted, address, settings, new_host, leads_to):
    settings.BASE_URL = "http://ours.test"
    page = on_host(admin).post(address, {"host": new_host, "leaving": HOST})
    assert (page.status_code, fresh(hosted).host) == (200, new_host)
    assert f'href="{leads_to}' in page.text
    assert hosted.logo not in page.text  # The old host would refuse the image.


def test_a_host_that_is_set_during_a_save_is_not_cleared_unasked(transactional_db, admin, app):
    with barrier(
        appearance, "save_brand", lambda: appearance.save_brand(COMMAND, fresh(app), {"host": HOST}), before=True
    ):
        page = admin.post(url("brand"), {"host": "new.test"})
    assert (fresh(app).host, f"Stop serving {HOST}" in page.text) == (HOST, True)
