from .formats import open_records as open_records
from .records import Records as Records
from .settings import RecordsSettings as RecordsSettings
