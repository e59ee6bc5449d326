"""The previous location of these functions, until their importers have changed."""

from whyldr.service.inspection.browser_links import add_browser_links, compile_metapath
from whyldr.service.inspection.status import get_status, list_versions, summarize_version

__all__ = ["add_browser_links", "compile_metapath", "get_status", "list_versions", "summarize_version"]
