"""`dataflow.nodes`, under the other path that scripts import it by."""

from dataflow.nodes import *  # noqa: F403
from dataflow.nodes import __all__ as __all__
