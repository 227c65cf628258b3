"""The Paxml examples."""

from dalisuite.training.paxml import quick_import

quick_import.install()  # before any module here imports Praxis
