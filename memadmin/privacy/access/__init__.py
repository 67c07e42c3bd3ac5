"""The access export: all that is held on a person, in a download that expires."""
