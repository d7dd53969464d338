"""Reads a cron expression in a time zone."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from tzlocal import get_localzone_name

from dsh_acp import UsageError

NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def local_zone() -> str:
    try:
        return get_localzone_name() or "UTC"
    except (ZoneInfoNotFoundError, ValueError):
        raise UsageError("This machine's time zone has no name. Give one, such as Europe/Berlin.") from None


class Schedule:
    """Follows Debian's cron where the clocks change: a fixed time comes once, even if the clock skips or repeats it."""

    def __init__(self, cron: str, zone: str) -> None:
        self._expression = NICKNAMES.get(cron.strip().lower(), cron)
        try:
            self._zone = ZoneInfo(zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise UsageError(f"{zone!r} is not a time zone. Use a name such as Europe/Berlin.") from None
        if len(self._expression.split()) != 5:
            raise UsageError(f"{cron!r} is not a schedule. It needs five fields: minute, hour, day, month, weekday.")
        try:
            self.in_words = CronSim(self._expression, datetime.now(self._zone)).explain()
        except CronSimError as error:
            raise UsageError(f"{cron!r} is not a schedule: {error}.") from None

    def after(self, moment: float) -> Iterator[datetime]:
        times = CronSim(self._expression, datetime.fromtimestamp(moment, self._zone))
        return (time for time in times if time.timestamp() > moment)  # in a repeated hour, the first may be past
