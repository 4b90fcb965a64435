"""The `[screening]` table."""

from calibrant.settings import Section


class ScreeningSection(Section):
    pass
