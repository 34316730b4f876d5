"""`replay selftest`: verifies a back end on the user's machine, and reports without their data."""
