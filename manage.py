#!/usr/bin/env python
"""The `memadmin` command, under the name that Django developers reach for."""

from memadmin.__main__ import main

if __name__ == "__main__":
    main()
