"""Matches paths as clients really send them, because they all break on a redirect."""

import re

from django.urls import ResolverMatch, URLResolver
from django.urls.converters import StringConverter

# All below these prefixes is the API's, whether or not a route is offered there.
PREFIXES = r"(?:api/v1|agent/v1|v[123])/"


def is_api_path(path: str) -> bool:
    return bool(re.match(PREFIXES, f"{path.lstrip('/')}/"))


class LenientResolver(URLResolver):
    """Forgives the extra slash that a host ending in one gives, and a missing slash at the end."""

    def resolve(self, path: str) -> ResolverMatch:
        if is_api_path(path):
            path = f"{path.lstrip('/').removesuffix('/')}/"
        return super().resolve(path)


class OpaqueConverter(StringConverter):
    """An id may hold any character, and some clients leave its slashes as they are."""

    regex = r"[\s\S]+"
