"""The large files that builds make, stored in parts so that no other writer waits long."""

from __future__ import annotations

import io
from collections.abc import Collection
from typing import BinaryIO, NamedTuple

from sqlalchemy import Connection, Table, select, update

from h2n.errors import DamagedModel
from h2n_service.codec import dumps
from h2n_service.domain.bandits import BanditState, Build, CatalogBase
from h2n_service.storage import tables
from h2n_service.storage.database import Database
from h2n_service.storage.leases import Fenced, is_held
from h2n_service.storage.statements import insert_rows

_PART_BYTES = 1 << 19


class BuiltFiles(NamedTuple):
    """Of one kind. `record` is the column of `training` that describes the last build."""

    table: Table
    record: str

    def write(self, database: Database, bandit_id: int, version: int, data: bytes) -> None:
        """Nothing reads it until `finish` names its version."""
        for part, start in enumerate(range(0, len(data), _PART_BYTES)):
            row = bandit_id, version, part, data[start : start + _PART_BYTES]
            database.write_in_turn(insert_rows, self.table, [row])

    def finish(self, connection: Connection, state: BanditState, build: Build | CatalogBase) -> None:
        finished = update(tables.training).where(is_held(state)).values({self.record: dumps(build._asdict())})
        if not connection.execute(finished).rowcount:
            raise Fenced

    def amend(self, connection: Connection, /, bandit_id: int, build: CatalogBase, **changes: object) -> None:
        """Unless there has been another build since."""
        own, record = tables.training.c.bandit_id == bandit_id, tables.training.c[self.record]
        same = update(tables.training).where(own, record == dumps(build._asdict()))
        connection.execute(same.values({record: dumps(build._asdict() | changes)}))

    def read(self, connection: Connection, bandit_id: int, version: int) -> bytes:
        self.copy(connection, bandit_id, version, whole := io.BytesIO())
        return whole.getvalue()

    def copy(self, connection: Connection, bandit_id: int, version: int, file: BinaryIO) -> None:
        """A part at a time. Held all at once, their memory would often stay with the process."""
        columns, count = self.table.c, 0
        query = select(columns.data).where(columns.bandit_id == bandit_id, columns.version == version)
        file.seek(0)  # a read may be tried again
        while (part := connection.scalar(query.where(columns.part == count))) is not None:
            file.write(part)
            count += 1
        if not count:
            raise DamagedModel(f"the {self.table.name} of version {version} are not stored")

    def prune(self, connection: Connection, bandit_id: int, newest: int, in_use: Collection[int] = ()) -> bool:
        """Deletes a part of an earlier version that is not in use, if there is one. Later ones may be under way."""
        columns, own = self.table.c, self.table.c.bandit_id == bandit_id
        unused = select(*columns["version", "part"]).where(
            own, columns.version < newest, columns.version.not_in(in_use)
        )
        if found := connection.execute(unused.limit(1)).first():
            connection.execute(self.table.delete().where(own, columns.version == found[0], columns.part == found[1]))
        return found is not None


NEIGHBOURS = BuiltFiles(tables.neighbours, "last_build")
CATALOG_BASES = BuiltFiles(tables.catalog_bases, "catalog_base")
