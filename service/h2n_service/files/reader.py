"""What the readers of catalogues and of logs have in common."""

from h2n_service.files.columns import Columns
from h2n_service.files.rows import counted

ITEM_NAMES = (
    "itemid item",
    "productid movieid articleid contentid listingid offerid videoid bookid songid trackid businessid newsid adid",
    "sku asin productcode stockcode articlenumber artikelnummer",
)


class Reader:
    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self.table = columns.table

    @property
    def readings(self) -> dict[str, str]:
        """How each column is read, in the file's order. The counts in it are complete after one whole iteration."""
        blanks = {
            column: f"; {counted(n, 'cell')} with a mark for no value" for column, n in self._columns.blanks.items()
        }
        return {column: self._columns.readings[column] + blanks.get(column, "") for column in self.table.columns}

    @property
    def notes(self) -> list[str]:
        return self.table.notes + self._columns.notes
