"""One page that says which setting to use, with its evidence. Needs the `report` extra."""

from .figures import collect_figures
from .page import check_installed, write_page

__all__ = ["check_installed", "collect_figures", "write_page"]
