"""Finds the files for editors and browsers that come with dsh."""

from pathlib import Path


def shipped(name: str) -> Path:
    """Return a folder of `editors/`, which a wheel carries inside this package."""
    packaged = Path(__file__).with_name("editors") / name
    return packaged if packaged.is_dir() else Path(__file__).parents[1] / "editors" / name
