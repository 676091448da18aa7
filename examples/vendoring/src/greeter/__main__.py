"""`python -m greeter NAME`."""

import sys

from greeter import greet, library

name = " ".join(sys.argv[1:]) or "world"
print(f"{greet(name)} (libgreet {library().version}, {library().found_via})")
