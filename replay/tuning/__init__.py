"""`replay blame` and `replay tune`.

`ledger`, `attribution`, `knapsack`, `prediction` and `search` are pure: they see numbers, and a
function that tries a choice. The other modules make those numbers from a program.
"""
