"""`replay probe`: proves edges by running the program again with pinned and perturbed outputs."""
