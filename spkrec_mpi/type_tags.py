"""Stored names for the types of task arguments, so that renaming a class changes no key."""

from collections.abc import Callable

from spkrec_mpi.settings import Settings

_TAGS: dict[type, str] = {}


def tag_type[Class: type](tag: str) -> Callable[[Class], Class]:
    """Register the name under which a dataclass, named tuple or settings class enters keys."""

    def register(record_type: Class) -> Class:
        if tag in _TAGS.values():
            raise ValueError(f"there is another type with the tag {tag!r}")
        _TAGS[record_type] = tag
        return record_type

    return register


def get_type_tag(record: object) -> str:
    """Return the registered tag, a settings table's `kind`, or else the class's qualified name."""
    record_type = type(record)
    if record_type in _TAGS:
        return _TAGS[record_type]
    if isinstance(record, Settings) and hasattr(record, "kind"):
        return f"kind {record.kind}"
    return f"{record_type.__module__}.{record_type.__qualname__}"
