"""The portal, "What you remember about me": a person's own page, which their app links to."""
