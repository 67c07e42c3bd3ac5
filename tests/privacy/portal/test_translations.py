import gettext
import re
from pathlib import Path

import pytest
from django.conf import settings

from tests.factories import MemoryFactory
from tests.pages import url
from tests.privacy.portal.steps import Portal

LANGUAGES = ["de", "es", "fr", "ja"]
SOURCES = [*(settings.ROOT_DIR / "templates/portal").iterdir(), *(settings.PACKAGE_DIR / "privacy").rglob("*.py")]


def list_messages():
    text = "".join(map(Path.read_text, SOURCES))
    quoted = re.findall(r"""(?:{% translate |gettext\w*\(\s*)(["'])(.+?)\1""", text)
    blocks = re.findall(r"{% blocktranslate [^%]*%}(.+?){% endblocktranslate %}", text)
    return {message for _, message in quoted} | {re.sub(r"{{ (\w+) }}", r"%(\1)s", block) for block in blocks}


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_message_is_translated_and_compiled(language):
    source = (settings.LOCALE_PATHS[0] / language / "LC_MESSAGES/django.po").read_text()
    written = dict(re.findall(r'msgid "(.+)"\nmsgstr "(.+)"', source))
    compiled = gettext.translation("django", settings.LOCALE_PATHS[0], [language])
    assert set(written) == list_messages()
    assert {message: compiled.gettext(message) for message in written} == written
    assert "model-translated" in source


@pytest.mark.parametrize(
    ("accepted", "language", "words"),
    [
        ("de-AT,de;q=0.9,en;q=0.5", "de", "von einem Sprachmodell übersetzt"),
        ("es-419", "es", "traducida por un modelo"),
        ("nl,fr;q=0.8", "fr", "traduite par un modèle"),
        ("ja", "ja", "言語モデルによって翻訳"),
        ("sv", "en", "What we remember about you"),
    ],
)
def test_it_follows_the_browsers_language(app, accepted, language, words):
    MemoryFactory(tenant=app)
    portal = Portal(app, headers={"Accept-Language": accepted})
    for page in (portal.open(), portal.open("nothing")):
        assert f'<html lang="{language}">' in page.text
    assert words in portal.open().text


def test_the_dashboard_stays_in_english(app, sign_in):
    Portal(app, headers={"Accept-Language": "de"}).open()
    page = sign_in().post(url("new_tenant"), {}, headers={"Accept-Language": "de"})
    assert "This field is required." in page.text
