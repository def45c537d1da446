"""What tests share: models to work on, and outside judges of their values."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RES = ROOT / "res"
