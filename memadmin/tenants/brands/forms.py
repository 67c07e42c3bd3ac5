"""The form of a brand, for the Brand tab and for a new partner."""

import re
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from memadmin.core.web.forms import show_errors_on
from memadmin.tenants.brands import hosts, images
from memadmin.tenants.brands.appearance import IMAGE_FIELDS, TEXT_FIELDS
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
    leaving = forms.CharField(required=False)  # The host that staff have agreed to give up.
    # A browser cannot be handed a file back, so an image that was chosen travels in the form until it is saved.
    kept_logo = forms.CharField(required=False, widget=forms.HiddenInput)
    kept_favicon = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, *args: Any, tenant: Tenant, **kwargs: Any) -> None:
        kwargs.setdefault("initial", {name: getattr(tenant, name) for name in TEXT_FIELDS})
        super().__init__(*args, **kwargs)
        self.tenant = tenant
        self.inherited = tenant.parent.brand if tenant.parent else DEFAULT_BRAND
        for name in TEXT_FIELDS:
            if self.inherited[name] and self.inherited[name] != DEFAULT_BRAND["product_name"]:
                self.fields[name].widget.attrs["placeholder"] = self.inherited[name]
        self.chosen: dict[str, bytes] = {}

    def clean_accent(self) -> str:
        digits = self.cleaned_data["accent"].lower().removeprefix("#")
        if not digits:
            return ""
        if not re.fullmatch(r"([0-9a-f]{3}){1,2}", digits):
            raise ValidationError("Write a colour like #0f766e.")
        return "#" + (digits if len(digits) == 6 else "".join(digit * 2 for digit in digits))

    def clean(self) -> None:
        with show_errors_on(self):
            self.cleaned_data["host"] = hosts.clean_host(self.cleaned_data.get("host", ""), self.tenant)
        for kind in IMAGE_FIELDS:
            self._read_image(kind)
            self._keep_image(kind)

    @property
    def shown_fields(self) -> list[forms.BoundField]:
        """Return the visible fields, with a box to remove an image only where there is one."""
        absent = [f"remove_{kind}" for kind in IMAGE_FIELDS if not (getattr(self.tenant, kind) or kind in self.chosen)]
        return [field for field in self.visible_fields() if field.name not in (*absent, "leaving")]

    @property
    def changes_host(self) -> bool:
        if not self.is_bound or "host" in self.errors:
            return False
        return self.tenant.host != self.cleaned_data["host"]

    def values(self) -> dict[str, Any]:
        """Return the values for `appearance.save_brand`. An image that was neither sent nor removed is left out."""
        data = self.cleaned_data
        texts = {name: data[name] for name in TEXT_FIELDS if name not in self.errors}
        return texts | {kind: "" for kind in IMAGE_FIELDS if data.get(f"remove_{kind}")} | self.chosen

    def preview(self) -> dict[str, Any]:
        """Return the brand as it would be, with the fields that are valid so far."""
        brand = self.tenant.brand
        if self.is_valid() or self.errors:
            for name, value in self.values().items():
                shown = images.to_data_url(value) if isinstance(value, bytes) else value
                brand[name] = shown or self.inherited[name]
        return brand

    def _read_image(self, kind: str) -> None:
        """Take the file that was just chosen, or else the one that was kept from an earlier try."""
        kept = self.cleaned_data.get(f"kept_{kind}")
        file = self.cleaned_data.get(kind)
        with show_errors_on(self):
            if kept and not self.cleaned_data.get(f"remove_{kind}"):
                self.chosen[kind] = images.from_data_url(kept, kind)
        with show_errors_on(self):
            if file:
                self.chosen[kind] = images.reencode(file, kind)

    def _keep_image(self, kind: str) -> None:
        """Put the chosen image in the data that the form shows next."""
        shown = {f"kept_{kind}": ""}
        if kind in self.chosen:
            shown = {f"kept_{kind}": images.to_data_url(self.chosen[kind]), f"remove_{kind}": ""}
            self[kind].help_text = f"The {kind} that you chose is kept. Choose a file only to replace it."
        self.data = dict(self.data.items()) | shown
