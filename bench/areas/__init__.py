"""One module a table: its docstring is the title, and its rows() yields the comparisons."""
