"""A drawn graph, as DOT, SVG or a web page."""

from __future__ import annotations

import html
import os
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING

from dataflow.drawing.labels import printable
from dataflow.storage.atomic import write_atomically

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

FORMATS = ("svg", "html", "dot")
_INSTALL = (
    "Install Graphviz (Debian or Ubuntu: 'apt install graphviz'; Fedora: 'dnf install graphviz'; macOS: "
    "'brew install graphviz'; conda: 'conda install graphviz'). DOT text, from to_dot() or in a .dot file, needs none."
)


class DrawingError(RuntimeError):
    """Graphviz's `dot` is missing, or it failed."""


class Picture:
    """Made by `SDFG.view`. It shows the graph as it was then; the layout is worked out when first needed."""

    def __init__(self, sdfg: SDFG, sizes: Mapping[str, int]) -> None:
        from dataflow.drawing.diagram import diagram  # brings in graphviz, which few programs need

        self.title, self.dot = str(sdfg.name), diagram(sdfg, sizes)

    @cached_property
    def svg(self) -> str:
        import graphviz

        try:
            drawn = graphviz.pipe("dot", "svg", self.dot.encode(), quiet=True).decode()
        except graphviz.ExecutableNotFound:
            raise DrawingError(f"drawing needs the program 'dot', which was not found. {_INSTALL}") from None
        except graphviz.CalledProcessError as error:
            said = " ".join(error.stderr.decode(errors="replace").split())[-300:] or f"status {error.returncode}"
            raise DrawingError(
                f"Graphviz could not lay out graph {self.title!r} ({said}). Try a newer version of it."
            ) from None
        # Without its prologue it can stand inside a page. The titles and comments hold only Graphviz's own node names.
        return re.sub(r"<title>[^<]*</title>\n?|<!--.*?-->\n?", "", str(drawn[drawn.index("<svg") :]), flags=re.DOTALL)

    @property
    def html(self) -> str:
        """One page, with pan and zoom, that loads nothing else."""
        page = Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
        return page.substitute(title=html.escape(printable(self.title)), svg=self.svg)

    def save(self, filename: str | os.PathLike[str]) -> None:
        """As the name's ending says: .svg, .html or .dot."""
        write_atomically(filename, getattr(self, _format_of(filename)).encode())

    def _repr_svg_(self) -> str:
        return self.svg

    def _repr_html_(self) -> str:
        """Without Graphviz, a notebook shows what to install rather than a traceback."""
        try:
            return f'<div style="overflow: auto">{self.svg}</div>'
        except DrawingError as error:
            return f"<p>Graph {html.escape(printable(self.title))}: {html.escape(str(error))}</p>"

    def __repr__(self) -> str:
        return f"<Picture of graph {self.title!r}: show it in a notebook, or call .save('graph.html')>"


def _format_of(filename: str | os.PathLike[str]) -> str:
    ending = Path(filename).suffix.lower().removeprefix(".")
    ending = {"htm": "html", "gv": "dot"}.get(ending, ending)
    if ending not in FORMATS:
        raise ValueError(f"cannot tell what to draw in {os.fspath(filename)}. End its name in .svg, .html or .dot.")
    return ending
