"""MkDocs hooks that make the README the site's first page, and keep links to the examples working."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    files.append(File.generated(config, "index.md", abs_src_path=str(ROOT / "README.md")))
    for path in [ROOT / "LICENSE", ROOT / "CHANGELOG.md", *(ROOT / "examples").rglob("*.py")]:
        files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    return markdown.replace("](../README.md", "](index.md").replace("](../", "](").replace("](docs/", "](")
