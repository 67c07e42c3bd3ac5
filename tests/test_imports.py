"""What importing the package does, and what it must not depend on."""

import os
import subprocess
import sys
from graphlib import TopologicalSorter

import grimp
from django.apps import apps

START_UP = """
import pkgutil
from importlib import import_module

import django
from django.apps import apps

django.setup()

import memadmin
from memadmin.core import jobs, outbound
from memadmin.memories import hooks
from memadmin.memories.write import checks, revisions
from memadmin.tenants import connections


def list_registered():
    modules = (checks, connections, hooks, outbound, revisions)
    registries = [value for module in modules for value in vars(module).values() if isinstance(value, list)]
    return {*apps.get_models(), *(entry for registry in registries for entry in registry)}


unhandled = [model for model in apps.get_models() if issubclass(model, jobs.Job) and model not in jobs.HANDLERS]
assert not unhandled, f"No job_handler is registered at start-up for {unhandled}"

at_start = list_registered()
for module in pkgutil.walk_packages(memadmin.__path__, "memadmin."):
    import_module(module.name)
late = sorted(entry.__module__ for entry in list_registered() - at_start)
assert not late, f"No models.py or AppConfig.ready imports {late}"
"""


def test_every_job_handler_listener_and_model_is_registered_at_start_up(tmp_path):
    """It needs a new process, since other tests have imported everything into this one."""
    env = os.environ | {"DJANGO_SETTINGS_MODULE": "memadmin.settings", "MEMADMIN_DATA_DIR": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", START_UP], env=env, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_each_model_is_named_in_its_apps_models_module():
    ours = [model for model in apps.get_models() if model.__module__.startswith("memadmin.")]
    unnamed = [model for model in ours if model not in vars(model._meta.app_config.models_module).values()]
    assert unnamed == []


def test_no_modules_import_each_other_in_a_cycle():
    """The graph also has the imports inside functions and under TYPE_CHECKING. A `CycleError` names the modules."""
    graph = grimp.build_graph("memadmin", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    TopologicalSorter(imports).prepare()
