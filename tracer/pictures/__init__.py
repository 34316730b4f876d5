"""Pictures of a trace's graph: `diagram` says what to draw, `layout` where, and `svg` how."""
