"""Write api.md from the docstrings of the public names."""

import inspect
import re
from pathlib import Path

import fokkerplanck as fp

PAGE = Path(__file__).with_name("api.md")


def signature(name, item):
    if not callable(item) or (inspect.isclass(item) and issubclass(item, Exception)):
        return name
    parameters = inspect.signature(item).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return name + re.sub(r"<function (\w+) at \w+>", r"\1", str(inspect.Signature(bare)))


def prose(item):
    """A numpydoc string as Markdown."""
    summary, *sections = re.split(r"^(\w+)\n-+\n", inspect.cleandoc(item.__doc__), flags=re.M)
    parts = [summary.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            parts.append(f"```pycon\n{body.strip()}\n```")
        else:
            entries = re.findall(r"^(\S.*)\n?((?: .*\n?)*)", body, flags=re.M)
            lines = (f"- `{head}`: {' '.join(text.split())}" for head, text in entries)
            parts.append(f"{title}:\n\n" + "\n".join(lines))
    return "\n\n".join(parts)


def members(cls):
    owners = [base for base in cls.__mro__ if base.__module__.startswith(("fokker", "grids"))]
    found = {name: item for base in owners[::-1] for name, item in vars(base).items()}
    return [
        f"- `.{signature(name, item)}`: {item.__doc__.splitlines()[0]}"
        for name, item in sorted(found.items())
        if not name.startswith("_") and inspect.isfunction(getattr(item, "fget", item))
        if item.__doc__
    ]


def page():
    parts = ["# API reference", "Written from the docstrings by `docs/build_api.py`."]
    for name in sorted(fp.__all__, key=str.lower):
        item = getattr(fp, name)
        parts += [f"## {name}", f"`{signature(name, item)}`", prose(item)]
        parts += ["\n".join(members(item))] if inspect.isclass(item) and members(item) else []
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
