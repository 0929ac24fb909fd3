"""MkDocs hooks that put the examples and the charts' values, which lie outside `docs`, on the site."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

_LINKED = ("examples/**/*.yaml", "examples/**/*.py", "charts/*/values.yaml")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    checkout = Path(config.docs_dir).parent
    for pattern in _LINKED:
        for path in checkout.glob(pattern):
            files.append(File.generated(config, str(path.relative_to(checkout)), abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    """On the site those files are one folder nearer to each page than in the checkout."""
    return markdown.replace("../examples/", "examples/").replace("../charts/", "charts/")
