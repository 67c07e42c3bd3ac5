"""The conventions that let a reader find things by searching. CONTRIBUTING.md states them."""

import ast
from collections import Counter
from pathlib import Path

import pytest
from django.urls import URLResolver, get_resolver

import memadmin

SOURCE = Path(memadmin.__file__).parent
NAMED_BY_DJANGO = {"Command", "DatabaseWrapper", "Migration"}


@pytest.fixture(scope="module")
def classes():
    """Each top-level class, with its file."""
    modules = {path: ast.parse(path.read_text()) for path in SOURCE.rglob("*.py")}
    return [(path, node) for path, module in modules.items() for node in module.body if isinstance(node, ast.ClassDef)]


def test_a_class_name_appears_once(classes):
    counts = Counter(node.name for _, node in classes if node.name not in NAMED_BY_DJANGO)
    assert [name for name, count in counts.items() if count > 1] == []


def test_no_form_is_defined_in_a_view_module(classes):
    forms = [(path, node.name) for path, node in classes if any("Form" in ast.unparse(base) for base in node.bases)]
    assert forms
    assert [name for path, name in forms if "views" in (path.stem, path.parent.name)] == []


def test_each_features_routes_are_in_the_namespace_of_its_package():
    includes = get_resolver().url_patterns
    assert all(isinstance(entry, URLResolver) for entry in includes)
    packages = {entry.urlconf_module.__package__.rpartition(".")[2]: entry.namespace for entry in includes}
    del packages["api"]  # Its resolver, one level down, has the namespace.
    assert {package: namespace for package, namespace in packages.items() if namespace != package} == {}
