"""Writes the generated pages. `make docs` runs it."""

from docgen.pages import generate_pages
from docgen.source import source_modules

for path, text in generate_pages(source_modules()).items():
    path.write_text(text, encoding="utf-8")
