"""What should run? Selectors, recipes, plans and the passes that make them."""
