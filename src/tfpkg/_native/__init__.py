"""The native libraries: finding them, binding them and owning what they allocate."""
