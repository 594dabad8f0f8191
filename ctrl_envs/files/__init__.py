"""The format in which agents are saved."""

from .archive import File, archive_path, find_archive, intact, loader, write_archive
from .identity import check_same, describe, read_agent
