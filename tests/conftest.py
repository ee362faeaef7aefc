from hypothesis import settings

from made_up_machine import tree  # noqa: F401 (a fixture)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=100, database=None
)
settings.load_profile("seeded")
