"""Reading and writing files: lines, tables, markup, arrays, and folders that appear whole."""
