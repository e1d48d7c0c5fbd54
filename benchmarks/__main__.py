"""`python -m benchmarks [options]` runs the suite and prints the table. The options go to pytest."""

import sys
from pathlib import Path

import pytest

if __name__ == "__main__":
    sys.exit(pytest.main([str(Path(__file__).parent), "-q", "--tb=short", "--benchmark-quiet", *sys.argv[1:]]))
