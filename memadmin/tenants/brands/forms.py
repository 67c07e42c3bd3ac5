"""The form of a brand, for the Brand tab and for a new partner."""

import re
from base64 import b64encode
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from memadmin.core.errors import Problem
from memadmin.tenants.brands import hosts, images
from memadmin.tenants.brands.branding import IMAGES, WORDS
from memadmin.tenants.brands.models import validate_support_url
from memadmin.tenants.models import DEFAULT_BRAND, Tenant


def _image_field(label: str, help_text: str) -> forms.FileField:
    limits = {"data-max-bytes": images.MAX_BYTES, "data-too-large": images.TOO_LARGE}
    widget = forms.FileInput({"accept": ".png,.jpg,.jpeg,.webp,.gif,.ico", **limits})
    return forms.FileField(label=label, required=False, help_text=help_text, widget=widget)


class BrandForm(forms.Form):
    product_name = forms.CharField(label="Product name", required=False, max_length=60)
    accent = forms.CharField(
        label="Accent colour", required=False, help_text="Any colour. Text is adjusted to stay readable on it."
    )
    logo = _image_field("Logo", "Shown beside the name. PNG, JPEG, WebP or GIF, up to 2 MiB.")
    remove_logo = forms.BooleanField(label="Remove the logo", required=False)
    favicon = _image_field("Favicon", "For the browser's tab. Without one, the logo is used.")
    remove_favicon = forms.BooleanField(label="Remove the favicon", required=False)
    support_url = forms.CharField(
        label="Support link",
        required=False,
        max_length=300,
        validators=[validate_support_url],
        help_text="Where staff get help: a web address, or mailto: and an email address.",
    )
    host = forms.CharField(
        label="Host name",
        required=False,
        help_text="Serves only this tenant. Point its DNS here, and give your proxy a certificate for it.",
    )

    def __init__(self, *args: Any, tenant: Tenant, **kwargs: Any) -> None:
        kwargs.setdefault("initial", {name: getattr(tenant, name) for name in WORDS})
        super().__init__(*args, **kwargs)
        self.tenant = tenant
        self.inherited = tenant.parent.brand if tenant.parent else DEFAULT_BRAND
        for name in WORDS:
            if self.inherited[name] and self.inherited[name] != DEFAULT_BRAND["product_name"]:
                self.fields[name].widget.attrs["placeholder"] = self.inherited[name]
        for kind in IMAGES:
            if not getattr(tenant, kind):
                del self.fields[f"remove_{kind}"]

    def clean_accent(self) -> str:
        if not (digits := self.cleaned_data["accent"].lower().removeprefix("#")):
            return ""
        if not re.fullmatch(r"([0-9a-f]{3}){1,2}", digits):
            raise ValidationError("Write a colour like #0f766e.")
        return "#" + (digits if len(digits) == 6 else "".join(digit * 2 for digit in digits))

    def clean(self) -> None:
        for name in ("host", *IMAGES):
            try:
                if given := self.cleaned_data.get(name):
                    cleaned = hosts.clean_host(given, self.tenant) if name == "host" else images.redraw(given, name)
                    self.cleaned_data[name] = cleaned
            except Problem as problem:
                self.add_error(name, str(problem))

    def values(self) -> dict[str, Any]:
        """For `branding.save`. An image that was neither sent nor removed stays."""
        given = self.cleaned_data
        touched = [kind for kind in IMAGES if given.get(kind) or given.get(f"remove_{kind}")]
        return {name: given.get(name) or "" for name in (*WORDS, *touched) if name not in self.errors}

    def preview(self) -> dict[str, Any]:
        """The brand as it would be, with the fields that are valid so far."""
        brand = self.tenant.brand
        if self.is_valid() or self.errors:
            for name, value in self.values().items():
                shown = f"data:image/png;base64,{b64encode(value).decode()}" if isinstance(value, bytes) else value
                brand[name] = shown or self.inherited[name]
        return brand
