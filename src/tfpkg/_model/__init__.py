"""What stands behind `tfpkg.model`: opening a source, the two engines, and bulk calls."""
