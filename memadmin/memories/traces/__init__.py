"""Records what agents asked, and which revisions they were served. `docs/traces.md` has the rules."""
