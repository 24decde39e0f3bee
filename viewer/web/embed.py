"""Writes the page as two C strings, which stand before and after its data: embed.py OUT.c PAGE.html PAGE.css JS..."""
import base64
import hashlib
import sys
from pathlib import Path


def policy_hash(text: str) -> str:
    """Lets the browser run this one script or style sheet, and no other."""
    return "'sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() + "'"


def c_string(name: str, text: str) -> str:
    escaped = "".join(f"\\{byte:03o}" for byte in text.encode())
    return f'const char {name}[] = "{escaped}";\n'


def main() -> None:
    page, style, *scripts = (Path(path).read_text(encoding="utf-8") for path in sys.argv[2:])
    script = '"use strict";\n' + "\n".join(scripts)
    page = page.replace("@STYLE_HASH@", policy_hash(style)).replace("@SCRIPT_HASH@", policy_hash(script))
    head, tail = page.replace("@STYLE@", style).replace("@SCRIPT@", script).split("@DATA@")
    Path(sys.argv[1]).write_text(c_string("page_head", head) + c_string("page_tail", tail))


main()
