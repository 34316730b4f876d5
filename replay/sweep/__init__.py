"""Runs each site's calls by several recipes, and weighs their times against their errors."""
