"""Derives the accent's design tokens, keeping as close to the brand's colour as readable text allows."""

import colorsys
from collections.abc import Iterable
from functools import lru_cache

WHITE = "#ffffff"
BLACK = "#000000"
READABLE = 4.5  # WCAG's level AA for text.
VISIBLE = 1.5  # Enough to see a button's shape.
# From base.css, for light and for dark: the surface, the background closest to the text, and the strength of a tint.
SCHEMES = ((WHITE, "#f1f1f4", 0.08), ("#17181c", "#22242a", 0.12))


@lru_cache(maxsize=256)
def build_tokens(accent: str) -> str:
    """Return the CSS declarations for an accent, each with its light and its dark value."""
    light, dark = (_build_palette(accent.lower(), *scheme) for scheme in SCHEMES)
    return " ".join(f"--{name}: light-dark({light[name]}, {dark[name]});" for name in light)


def choose_text_colour(fill: str) -> str:
    """Return the colour for text on `fill`. Where white is not readable, black always is."""
    return WHITE if get_contrast(fill, WHITE) >= READABLE else BLACK


def get_contrast(first: str, second: str) -> float:
    darker, lighter = sorted([_get_luminance(first), _get_luminance(second)])
    return (lighter + 0.05) / (darker + 0.05)


def _build_palette(accent: str, surface: str, closest: str, share: float) -> dict[str, str]:
    fill = _add_contrast(accent, surface, VISIBLE)
    soft = _mix(fill, surface, share)
    return {
        "accent": fill,
        "accent-hover": _mix(fill, BLACK if choose_text_colour(fill) == WHITE else WHITE, 0.88),
        "on-accent": choose_text_colour(fill),
        "accent-soft": soft,
        # Thin type needs some room above the least that passes.
        "accent-text": _add_contrast(_add_contrast(accent, closest, READABLE + 1), soft, READABLE + 1),
    }


def _add_contrast(colour: str, background: str, ratio: float) -> str:
    """Return the same hue, made just dark or light enough to have this contrast with the background."""
    hue, lightness, saturation = colorsys.rgb_to_hls(*_parse_hex(colour))
    step = -0.005 if _get_luminance(background) > 0.5 else 0.005
    while get_contrast(colour, background) < ratio:
        lightness = min(1, max(0, lightness + step))
        colour = _format_hex(colorsys.hls_to_rgb(hue, lightness, saturation))
    return colour


def _mix(first: str, second: str, share: float) -> str:
    return _format_hex(share * a + (1 - share) * b for a, b in zip(_parse_hex(first), _parse_hex(second), strict=True))


def _get_luminance(colour: str) -> float:
    red, green, blue = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in _parse_hex(colour))
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def _parse_hex(colour: str) -> tuple[float, float, float]:
    red, green, blue = bytes.fromhex(colour[1:])
    return red / 255, green / 255, blue / 255


def _format_hex(channels: Iterable[float]) -> str:
    return "#" + bytes(round(channel * 255) for channel in channels).hex()
