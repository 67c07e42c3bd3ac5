"""The models behind search: where they come from, how they run, and which of them the installation uses."""

import os

# Both libraries read these when they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
