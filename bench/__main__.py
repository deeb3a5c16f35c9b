import sys
from importlib import import_module

from bench import SUITES

if __name__ == "__main__":
    argv = sys.argv[1:]
    suite = argv.pop(0) if argv and argv[0] in SUITES else "overhead"
    sys.exit(import_module(f"bench.{suite}.cli").main(argv))
