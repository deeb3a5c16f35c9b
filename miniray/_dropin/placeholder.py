"""A wheel that tells an installer that Ray is there, and holds no code."""

from __future__ import annotations

import base64
import hashlib
import re
import sys
import zipfile

from miniray._dropin.alias import RAY_VERSION

_METADATA = """\
Metadata-Version: 2.1
Name: ray
Version: {version}
Summary: An empty placeholder made by miniray. Uninstall it before you install real Ray.
"""
_WHEEL = """\
Wheel-Version: 1.0
Generator: miniray
Root-Is-Purelib: true
Tag: py3-none-any
"""


def main(version: str = RAY_VERSION) -> None:
    """Write the wheel to the working directory, and print its name."""
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)*", version):
        sys.exit(f"miniray: a version of Ray looks like {RAY_VERSION}, not {version!r}.")
    info = f"ray-{version}.dist-info"
    files = {f"{info}/METADATA": _METADATA.format(version=version), f"{info}/WHEEL": _WHEEL}
    record = [f"{name},sha256={_digest(text)},{len(text)}\n" for name, text in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"])
    path = f"ray-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    print(path)


def _digest(text: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
