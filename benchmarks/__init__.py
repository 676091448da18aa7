"""tfpkg beside Google's packages: `nox -s bench`."""
