"""The disk cache of compiled kernels.

Numba's own cache misses an edited callee in another file, lets two processes swap the files of two
signatures, and ignores a filled folder that is read-only. Here a file's name is a digest of everything that
its code depends on, and a file appears whole or not at all.
"""

import contextlib
import hashlib
import os
import pickle
import sys
import uuid
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, config, serialize
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

SOURCES = Path(__file__).parent


@cache
def source_digest() -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(SOURCES.rglob("*.py")))).digest()


def cache_folders() -> list[Path]:
    if config.CACHE_DIR:
        return [Path(config.CACHE_DIR, "fastenet")]
    return [SOURCES / "__pycache__", Path(user_cache_dir("fastenet", appauthor=False))]


def someone_is_watching() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@cache
def announce_compilation() -> None:
    if someone_is_watching():
        print(
            "fastenet: compiling kernels for this machine, which takes some seconds. "
            "They are cached, so later calls and processes start at once.",
            file=sys.stderr,
        )


class KernelCache(caching.NullCache):
    def __init__(self, name: str) -> None:
        self.name = name

    def paths(self, signature: Any, context: Any) -> list[Path]:
        versions = (sys.implementation.cache_tag, numba.__version__, np.__version__)
        key = repr((str(signature), context.codegen().magic_tuple(), versions, config.BOUNDSCHECK))
        digest = hashlib.sha256(source_digest() + key.encode()).hexdigest()[:24]
        return [folder / f"{self.name}-{digest}.nbc" for folder in cache_folders()]

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        for path in self.paths(signature, context):
            with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
                return compiler.CompileResult._rebuild(context, *pickle.loads(path.read_bytes()))
        announce_compilation()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        content = serialize.dumps(compiled._reduce())
        for path in self.paths(signature, compiled.target_context):
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                draft = path.with_suffix(f".{uuid.uuid4().hex}")
                draft.write_bytes(content)
                os.replace(draft, path)
                return
