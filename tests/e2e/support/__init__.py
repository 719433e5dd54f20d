"""What the end-to-end tests share. It drives Busway only from outside, as a user does."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
CHART = ROOT / "charts/busway"
SHOP = ROOT / "examples/shop"
