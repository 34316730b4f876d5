"""Pictures of a trace's graph.

For SVG, `diagram` says what to draw, `layout` where, and `svg` how. For HTML, `document` gathers
the data and `page` joins it to the program in `web`, which draws it in the browser.
"""
