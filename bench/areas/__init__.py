"""One module a table: its docstring is the heading, and its rows() yields the comparisons."""
