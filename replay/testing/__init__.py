"""The checks of the pytest plugin. Each raises GemmtraceError, which fails the test."""
