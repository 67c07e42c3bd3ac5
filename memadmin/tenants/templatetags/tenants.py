"""Tags for a brand's colours and images, for lists of tenants, and for what has been fixed from above."""

from urllib.parse import quote

from django import template
from django.template.loader import render_to_string
from django.templatetags.static import static
from django.urls import reverse

from memadmin.tenants import policies
from memadmin.tenants.brands import appearance, colours, images
from memadmin.tenants.models import DEFAULT_BRAND

register = template.Library()
register.filter("accent_tokens", colours.build_tokens)
register.simple_tag(policies.get_max_days, name="most_days")
register.simple_tag(policies.is_fixed_on)


@register.simple_block_tag(takes_context=True)
def tenant_list(context: template.Context, content: str) -> str:
    """Put a search box, a pager and an empty state around a list that `paginate_tenants` has made."""
    assert context.template
    with context.push(content=content):
        return context.template.engine.get_template("ui/tenant_list.html").render(context)


@register.filter
def image_url(token: str) -> str:
    """Return an image's URL. A preview's image is not stored yet, so its token is already a data URL."""
    return token if token.startswith("data:") else reverse("brands:brand_image", args=[token])


@register.filter
def embedded(token: str) -> str:
    """Return an image as a data URL, for a file that is opened away from the server."""
    return images.to_data_url(appearance.get_png(token))


@register.filter
def favicon_url(brand: dict[str, str]) -> str:
    """Return the favicon's URL. A brand with a name of its own and no image gets its first letter."""
    if token := brand["favicon"] or brand["logo"]:
        return image_url(token)
    if brand["product_name"] == DEFAULT_BRAND["product_name"]:
        return static("icon.svg")
    context = {"brand": brand, "ink": colours.choose_text_colour(brand["accent"])}
    return f"data:image/svg+xml,{quote(render_to_string('brands/letter.svg', context))}"
