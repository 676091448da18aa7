"""Small helpers that know nothing of models."""

from importlib import import_module


def export(package: dict[str, object], public: list[str], homes: dict[str, str]) -> None:
    """Have a package, given its globals, import each public name when it is first asked for.

    `homes` lists the names that each module holds. Any other public name is a subpackage.
    """
    title = package["__name__"]

    def find(name: str) -> object:
        if name not in public:
            raise AttributeError(f"module {title!r} has no attribute {name!r}")
        for home, names in homes.items():
            if name in names.split():
                return package.setdefault(name, getattr(import_module(f"{title}.{home}"), name))
        return import_module(f"{title}.{name}")

    package.update(__getattr__=find, __dir__=lambda: sorted({*package, *public}))
