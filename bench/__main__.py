import sys
from importlib import import_module

# Each has a `cli` module. With none of them named, the overhead is measured.
_SUITES = ("learning", "replay", "scale", "soak", "training")

if __name__ == "__main__":
    argv = sys.argv[1:]
    suite = argv.pop(0) if argv and argv[0] in _SUITES else "overhead"
    sys.exit(import_module(f"bench.{suite}.cli").main(argv))
