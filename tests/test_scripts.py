"""Benchmarks and recipes take too long to run here, but a renamed helper must not break one unseen."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_benchmark_and_recipe_imports(data):
    benchmarks = {f"benchmarks.{path.stem}" for path in ROOT.glob("benchmarks/*.py")} - {"benchmarks.blur"}  # deface
    names = ", ".join([*sorted(benchmarks), *(path.stem for path in ROOT.glob("recipes/*.py"))])
    code = f"import sys; sys.path.append('recipes'); import {names}"
    result = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
