"""Tables of text, for a terminal, Markdown, LaTeX, CSV and the page."""
