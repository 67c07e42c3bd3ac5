"""Reads, tests and changes a project's extractor."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.utils import timezone

from memadmin.agents.extraction import endpoint
from memadmin.agents.extraction.endpoint import clean_instructions
from memadmin.agents.extraction.models import AppInstructions, Extractor
from memadmin.agents.extraction.prompts import ExtractionPrompt
from memadmin.agents.extraction.replies import ExtractedFact
from memadmin.agents.messages.turns import Turn
from memadmin.core import validation
from memadmin.core.access import Access, Permission
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Forbidden, Invalid
from memadmin.core.private_network import clean_url
from memadmin.core.secrets import encrypt
from memadmin.tenants.models import Tenant
from memadmin.tenants.suspension import require_no_tombstone
from memadmin.trail import chains
from memadmin.trail.actions import Action

SAMPLE = "Hi! I moved to Lisbon last month, and I don't eat meat."

_ENDPOINT_FIELDS = ("url", "model", "encrypted_key")


@dataclass(frozen=True, repr=False)
class ExtractorSettings:
    url: str = ""  # Blank turns the extractor off.
    model: str = ""
    key: str = ""  # Blank keeps the stored one, as long as the URL is the same.
    instructions: str = ""
    categories: Sequence[dict[str, str]] = ()


def get_extractor(access: Access, project: Tenant) -> Extractor:
    """Return the project's extractor, or a blank one."""
    if not access.allows(Permission.READ, project.parts):
        raise Forbidden("These settings are the whole project's, so they need a project's key.", code="other_app")
    return Extractor.objects.filter(project=project).first() or Extractor(project=project)


def try_extractor(
    access: Access, project: Tenant, settings: ExtractorSettings, text: str = SAMPLE
) -> list[ExtractedFact]:
    """Return the facts that these settings extract from a message. Nothing is stored."""
    extractor = _draft_extractor(access, project, settings)
    if not extractor.url:
        raise Invalid("Give the endpoint's URL.", field="url")
    return _extract_sample(extractor, validation.clean_text(text, "sample"))


def save_extractor(access: Access, project: Tenant, settings: ExtractorSettings) -> None:
    """Save the settings. A new endpoint, model or key is tested first, and saved only if it works."""
    extractor = _draft_extractor(access, project, settings)
    before = get_extractor(access, project)
    names = (*_ENDPOINT_FIELDS, "instructions", "categories")
    changed = [name for name in names if getattr(extractor, name) != getattr(before, name)]
    fields = {name: getattr(extractor, name) for name in changed}
    if fields.keys() & _ENDPOINT_FIELDS:
        if extractor.url:
            _extract_sample(extractor, SAMPLE)
        fields |= {"fault": "", "used_at": None}
    if changed:
        _save_fields(access, project, fields, changed)


def get_instructions(access: Access, tenant: Tenant) -> str:
    """Return a project's instructions, or an app's own."""
    if not tenant.app_id:
        return get_extractor(access, tenant).instructions
    access.require(Permission.READ, tenant.parts)
    return AppInstructions.objects.filter(app=tenant).values_list("text", flat=True).first() or ""


def list_instructions(extractor: Extractor, app_id: str | None) -> list[str]:
    """Return what the extractor is told about an app: the project's instructions, and then the app's."""
    own = AppInstructions.objects.filter(app__parent=extractor.project_id, app__path__endswith=f"/{app_id}")
    texts = [row.text for row in own.select_related("app") if row.app.app_id == app_id] if app_id else []
    return list(filter(None, [extractor.instructions, *texts]))


def save_instructions(access: Access, tenant: Tenant, instructions: object) -> None:
    """Save a project's or an app's instructions. As at Mem0, its key may do this."""
    before = get_instructions(access, tenant)
    access.require(Permission.WRITE, tenant.parts)
    require_local_project(tenant.project)
    text = clean_instructions(instructions, "custom_instructions")
    if text == before:
        return
    if not tenant.app_id:
        _save_fields(access, tenant, {"instructions": text}, ["instructions"])
        return
    with locked(tenant.lock_path, tenant.project.get_app_lock_path(None)):
        require_no_tombstone(tenant)
        Extractor.objects.get_or_create(project=tenant.project)  # An add looks no further if there is none.
        AppInstructions.objects.filter(app=tenant).delete()
        if text:
            AppInstructions.objects.create(app=tenant, text=text)
        chains.append_event(tenant.chain, access.actor, Action.EXTRACTOR_SAVED, fields=["instructions"])


def save_categories(access: Access, project: Tenant, categories: list[dict[str, str]]) -> None:
    """Save the categories that the project's facts are labelled with. With none, Mem0's defaults apply."""
    extractor = get_extractor(access, project)
    access.require(Permission.WRITE, project.parts)
    require_local_project(project)
    if categories != extractor.categories:
        _save_fields(access, project, {"categories": categories}, ["categories"])


def is_on(project: Tenant) -> bool:
    return Extractor.objects.filter(project=project).exclude(url="").exists()


def require_local_project(project: Tenant) -> None:
    if project.remote:
        message = "This project is at Mem0, which draws its facts. Its instructions are set there."
        raise Conflict(message, code="at_mem0")


def _extract_sample(extractor: Extractor, text: str) -> list[ExtractedFact]:
    instructions = list_instructions(extractor, None)
    prompt = ExtractionPrompt([Turn("user", text)], timezone.now().date(), instructions, extractor.categories)
    return endpoint.extract_facts(extractor, prompt)


def _draft_extractor(access: Access, project: Tenant, settings: ExtractorSettings) -> Extractor:
    access.require(Permission.MANAGE, project.parts)
    require_local_project(project)
    draft = Extractor(project=project, instructions=clean_instructions(settings.instructions, "instructions"))
    draft.categories = endpoint.clean_categories(list(settings.categories), "categories")
    if not settings.url.strip():
        return draft
    stored = get_extractor(access, project)
    key = settings.key.strip()
    if not (key.isascii() and key.isprintable()):
        raise Invalid("The API key has a character that no key has. Copy it again.", field="key")
    draft.url = clean_url(settings.url).removesuffix("/chat/completions")
    draft.model = validation.clean_label(settings.model, "model")
    kept_key = stored.encrypted_key if stored.url == draft.url else ""
    draft.encrypted_key = encrypt(key) if key else kept_key
    return draft


def _save_fields(access: Access, project: Tenant, fields: dict[str, object], changed: list[str]) -> None:
    with locked(project.get_app_lock_path(None)):
        Extractor.objects.update_or_create(project=project, defaults=fields)
        chains.append_event(project.chain, access.actor, Action.EXTRACTOR_SAVED, fields=changed)
