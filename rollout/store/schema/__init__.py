"""The tables. Free text is `bytea`, because `text` and `jsonb` refuse the NUL that tools print."""

import pkgutil
from importlib import import_module

from sqlalchemy import MetaData

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pk",
        "fk": "%(table_name)s_%(column_0_name)s_fk",
        "uq": "%(table_name)s_%(column_0_N_name)s_key",
        "ix": "%(table_name)s_%(column_0_N_name)s_idx",
    }
)


def whole_schema() -> MetaData:
    """The metadata, once every module of this package has declared its tables."""
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        import_module(module.name)
    return metadata
