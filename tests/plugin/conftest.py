collect_ignore = ["package"]  # Its tests need it installed, as test_packages.py does.
