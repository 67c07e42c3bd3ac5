import io
import re
from base64 import b64encode
from unittest.mock import patch

import pytest
from django.conf import settings
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from hypothesis import example, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from memadmin.core.access import COMMAND
from memadmin.core.errors import Invalid
from memadmin.site import sections
from memadmin.tenants.brands import appearance, colours, images
from memadmin.tenants.brands.models import BrandImage
from memadmin.tenants.models import Staff, Tenant
from memadmin.tenants.signin import totp
from memadmin.tenants.signin.passwords import set_password
from memadmin.trail.models import Event
from tests.api.caller import Caller
from tests.factories import MemoryFactory, StaffFactory, TenantFactory
from tests.pages import Page, find, url
from tests.privacy.requests.steps import exported, receipt_without_clean_up
from tests.tenants import steps
from tests.tenants.steps import ANA, PASSWORD

HOST = "memory.globex.test"
GLOBEX = {"product_name": "Globex Assist", "accent": "#0f766e", "support_url": "https://help.globex.test", "host": HOST}


def picture(format="PNG", size=(40, 20), mode="RGB", colour="red", **options):
    Image.new(mode, size, colour).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def save(client, tenant, **fields):
    files = {name: SimpleUploadedFile("a.png", data) for name, data in fields.items() if isinstance(data, bytes)}
    return client.post(url("brand", at=tenant.path), fields | files)


def fresh(tenant):
    return Tenant.objects.get(pk=tenant.pk)


def on_host(client, host=HOST):
    client.defaults["HTTP_HOST"] = host
    return client


@pytest.fixture
def globex(app):
    appearance.save_brand(COMMAND, app, GLOBEX | {"logo": picture()})
    return app


def test_an_app_overrides_its_orgs_brand_field_by_field(sign_in, app):
    admin = sign_in("admin", app.org)
    save(admin, app.org, **GLOBEX, logo=picture())
    save(admin, app, accent="F00")
    assert fresh(app).brand == fresh(app.org).brand | {"accent": "#ff0000"}
    assert fresh(app).brand["logo"]
    assert Event.objects.latest("pk").details == {"fields": ["accent"]}


def test_an_image_stays_until_it_is_replaced_or_removed(admin, globex):
    save(admin, globex, **GLOBEX)
    assert fresh(globex).logo == globex.logo
    save(admin, globex, host=HOST, logo=picture(colour="blue"))
    assert BrandImage.objects.get().token == fresh(globex).logo != globex.logo
    save(admin, globex, host=HOST, remove_logo="on")
    assert (fresh(globex).logo, BrandImage.objects.count()) == ("", 0)


def test_a_copy_has_images_of_its_own_and_no_host_or_support_link(globex, other_app):
    appearance.copy_brand(COMMAND, globex, other_app)
    assert other_app.brand == globex.brand | {"host": "", "support_url": "", "logo": other_app.logo}
    assert appearance.get_png(other_app.logo) == appearance.get_png(globex.logo) != b""


def test_the_preview_saves_nothing(admin, app):
    sent = {"product_name": "Draft", "accent": "#ff0", "host": "no good", "logo": SimpleUploadedFile("a", picture())}
    text = admin.post(url("brand"), sent, headers={"HX-Request": "true"}).text
    assert all(part in text for part in ("Draft", "ffff00.css", "data:image/png"))
    assert fresh(app).brand == app.brand


@pytest.mark.parametrize(
    ("field", "value", "says"),
    [
        ("accent", "red;}", "colour like"),
        ("support_url", "javascript:alert(1)", "link like"),
        ("host", "a.test/path", "host name like"),
        ("host", "*.a.test", "host name like"),
        ("host", "127.0.0.1", "host name like"),
        ("host", "OURS.test.", "installation's own"),
        ("host", f"https://{HOST.upper()}/", "already in use"),
        ("logo", b"<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>", "Export it as a PNG"),
        ("logo", b"<html>", "not a PNG"),
        ("logo", picture(size=(400, 400))[:200], "damaged"),
        ("logo", picture(size=(5000, 1)), "4,096 pixels"),
        ("favicon", bytes(images.MAX_BYTES + 1), "2 MiB"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "file",
)
def test_a_bad_value_is_refused_on_its_field(globex, rival, other_app, settings, field, value, says):
    settings.ALLOWED_HOSTS = ["testserver", "ours.test"]
    response = save(rival, other_app, product_name="Kept", **{field: value})
    assert says in response.context["form"].errors[field][0]
    assert 'value="Kept"' in response.text
    assert fresh(other_app).brand == other_app.brand


def test_only_a_logos_pixels_are_served(admin, app):
    (notes := PngImagePlugin.PngInfo()).add_text("comment", "<script>")
    save(admin, app, logo=picture(size=(2000, 1000), pnginfo=notes) + b"<script>")
    response = Client().get(url("brand_image", fresh(app).logo))
    assert (response["Content-Type"], response["X-Content-Type-Options"]) == ("image/png", "nosniff")
    assert b"script" not in response.content
    assert Image.open(io.BytesIO(response.content)).size == (320, 160)


@pytest.mark.parametrize(("mode", "colour"), [("I;16", 0x8080), ("L", 0x80), ("LA", (0x80, 255))])
def test_grey_stays_grey(mode, colour):
    drawn = Image.open(io.BytesIO(images.reencode(io.BytesIO(picture(mode=mode, colour=colour)), "favicon")))
    assert (drawn.size, drawn.getpixel((20, 20))) == ((40, 40), (128, 128, 128, 255))


@pytest.mark.filterwarnings("ignore")
@hypothesis_settings(max_examples=300)
@given(st.sampled_from(images.FORMATS), st.dictionaries(st.integers(0, 200), st.integers(0, 255), max_size=4))
def test_a_damaged_image_is_drawn_or_refused(format, damage):
    data = bytearray(picture(format))
    for place, byte in damage.items():
        data[place % len(data)] = byte
    try:
        assert images.reencode(io.BytesIO(data), "logo").startswith(b"\x89PNG")
    except Invalid:
        assert damage


@hypothesis_settings(max_examples=400)
@given(st.binary(min_size=3, max_size=3))
@example(b"\xff\xff\xff")
@example(b"\xff\xff\x00")
@example(b"\x77\x77\x77")
def test_text_is_readable_on_any_accent_in_light_and_dark(accent):
    css = (settings.ROOT_DIR / "static/css/base.css").read_text() + colours.build_tokens(f"#{accent.hex()}")
    found = re.findall(r"--([\w-]+): light-dark\((#\w+), (#\w+)\)", re.sub(r"#fff\b", "#ffffff", css))
    pairs = [("on-accent", "accent"), ("on-accent", "accent-hover"), ("text", "accent-soft"), ("muted", "accent-soft")]
    pairs += [("accent-text", ground) for ground in ("canvas", "surface", "raised", "hover", "accent-soft")]
    for scheme in (0, 1):
        token = {name: both[scheme] for name, *both in found}
        assert [pair for pair in pairs if colours.get_contrast(*map(token.get, pair)) < 4.5] == []


def test_contrast_is_wcags():
    assert colours.get_contrast("#000000", "#ffffff") == pytest.approx(21)
    assert colours.get_contrast("#777777", "#ffffff") == pytest.approx(4.48, abs=0.005)


@pytest.mark.parametrize("host", [HOST, "testserver"])
@pytest.mark.sweep
def test_a_partners_pages_carry_its_brand_and_never_ours(sign_in, globex, host):
    memory, admin = MemoryFactory(tenant=globex), on_host(sign_in("admin", globex), host)
    routes = {each.route for section in sections.SECTIONS for each in (section, *section.tabs)} - {"evidence:evidence"}
    addresses = [*map(url, routes), url("security"), url("memory", memory.handle), url("memory", "0.0"), "/nowhere"]
    for address in [*addresses, url("receipt", receipt_without_clean_up(globex).pk)]:
        text = admin.get(address, follow=True).text
        assert all(part in text for part in ("Globex Assist", "#0f766e", globex.logo, "help.globex.test")), address
        assert "memadmin" not in text.lower(), address


def test_a_host_is_served_from_the_next_request_until_it_is_changed(admin, app):
    stranger = on_host(Client(), f"{HOST.upper()}:8000")
    assert stranger.get(url("account_login")).status_code == 400
    save(admin, app, **GLOBEX)
    assert "Globex Assist" in stranger.get(url("account_login")).text
    assert "Globex Assist" in stranger.get("/nowhere").text
    save(admin, app, **GLOBEX | {"host": "new.test"}, leaving=HOST)
    assert stranger.get(url("account_login")).status_code == 400


@pytest.mark.parametrize(("origin", "status"), [(f"https://{HOST}", 302), ("https://kiosk.test", 403)])
def test_behind_a_proxy_forms_are_taken_only_from_the_host_itself(globex, other_app, settings, origin, status):
    settings.BASE_URL = "https://ours.test"
    appearance.save_brand(COMMAND, other_app, {"host": "kiosk.test"})
    set_password(StaffFactory(email=ANA, role="support", tenant=globex), PASSWORD)
    client = on_host(Client(enforce_csrf_checks=True))
    form = Page(client.get(url("account_login"))).forms[0] | {"login": ANA, "password": PASSWORD}
    assert client.post(url("account_login"), form, headers={"Origin": origin}).status_code == status


def test_a_host_shows_only_its_tenant_even_to_an_operator(sign_in, globex, other_app):
    MemoryFactory(tenant=globex, memory="Ours")
    theirs = MemoryFactory(tenant=other_app, memory="Theirs")
    appearance.save_brand(COMMAND, other_app, {"logo": picture()})
    operator = on_host(sign_in())
    assert find(operator) == ["Ours"]
    for address in (
        url("memory", theirs.handle),
        url("memories", at=other_app.path),
        url("brand_image", other_app.logo),
    ):
        assert operator.get(address).status_code == 404


def test_on_a_host_another_tenants_account_link_and_invitation_are_unknown(run, globex, other_app, rival):
    set_password(StaffFactory(email=ANA, role="admin", tenant=other_app), PASSWORD)
    client = on_host(Client())
    assert "is wrong" in client.post(url("account_login"), {"login": ANA, "password": PASSWORD}).text
    for text in (run("staff", "link", ANA), steps.invite(rival, other_app, "bo@example.com").text):
        assert client.post(steps.link_in(text)).status_code == 404
    refusal = on_host(rival).get(url("memories"))
    assert (refusal.status_code, "suspended" in refusal.text) == (403, False)


def test_a_host_takes_only_its_tenants_keys(globex, other_app):
    callers = [Caller(tenant) for tenant in (globex, other_app, globex.project)]
    assert [on_host(each.client).get("/v1/ping/").status_code for each in callers] == [200, 401, 401]


def test_the_installations_own_host_costs_no_query(globex):
    def lookups(host):
        with CaptureQueriesContext(connection) as queries:
            assert on_host(caller.client, host).get("/v1/ping/").status_code == 200
        return sum('."host" =' in query["sql"] for query in queries)

    caller = Caller(globex)
    assert (lookups("testserver"), lookups(HOST)) == (0, 1)


def test_mail_comes_in_the_brands_name_and_leads_to_its_host(sign_in, globex, outbox):
    steps.invite(sign_in(), globex)
    steps.choose_password(steps.link_in(outbox[0].body))
    assert Staff.objects.get(email=ANA).home == globex  # Whoever owns the host could have read the link.
    Client().post(url("forgot_password"), {"email": ANA})
    steps.work()
    assert len(outbox) == 2
    for mail in outbox:
        assert mail.from_email.startswith("Globex Assist <")
        assert all(part in mail.body for part in (f"http://{HOST}", "https://help.globex.test"))


def test_the_reset_of_an_account_that_is_not_the_tenants_own_avoids_its_host(globex, outbox):
    StaffFactory(email=ANA, role="support", tenant=globex)
    on_host(Client()).post(url("forgot_password"), {"email": ANA})
    steps.work()
    assert HOST not in outbox[0].body


def test_an_access_export_carries_the_brand_inside_it(admin, globex):
    MemoryFactory(tenant=globex)
    page = admin.get(url("access_export", exported(globex).pk, "html")).getvalue().decode()
    assert all(
        part in page for part in ("Globex Assist", "#0f766e", b64encode(appearance.get_png(globex.logo)).decode())
    )
    assert "memadmin" not in page


def test_staff_of_two_apps_see_their_orgs_brand(sign_in, globex, other_app):
    TenantFactory(path="acme", product_name="Acme Memory")
    client = sign_in("viewer", globex)
    StaffFactory(email=client.staff.email, role="viewer", tenant=other_app)
    assert "· Acme Memory</title>" in client.get(url("memories")).text


def test_staff_of_two_apps_get_their_orgs_name_in_mail_and_in_their_authenticator(sign_in, globex, other_app, outbox):
    TenantFactory(path="acme", product_name="Acme Memory")
    client = sign_in("viewer", globex, email=ANA)
    StaffFactory(email=ANA, role="viewer", tenant=other_app)
    with patch.object(totp, "get_provisioning_uri", wraps=totp.get_provisioning_uri) as uri:
        client.get(url("totp_on"))
    Client().post(url("forgot_password"), {"email": ANA})
    steps.work()
    assert (uri.call_args.kwargs["issuer"], outbox[0].subject) == ("Acme Memory", "Reset your password for Acme Memory")


def test_an_invitation_on_a_host_asks_for_no_password_from_elsewhere(admin, globex):
    link = steps.link_in(steps.invite(admin, globex).text)
    assert ["Sign in first" in client.get(link).text for client in (Client(), on_host(Client()))] == [True, False]


@pytest.mark.parametrize("route", ["requests", "holds", "evidence"])
def test_a_partner_reads_its_own_name_and_none_above_it(admin, app, route):
    for tenant, name in zip(app.lineage, ("Reseller", "Wholesale", "Globex"), strict=True):
        TenantFactory(path=tenant.path, name=name)
    text = admin.get(url(route)).text
    assert [part for part in ("Reseller", "Wholesale", f">{app.path}<") if part in text] == []


def test_two_tenants_of_one_name_can_be_told_apart(sign_in, app, other_app):
    for tenant in (app, other_app):
        TenantFactory(path=tenant.path, name="Shop")
    assert f"Shop ({app.path})</option>" in sign_in().get(url("holds")).text
