"""Build the native modules; those that use vector primitives are built once for each instruction set."""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

PACKAGE = Path("eges_c")
NATIVE = PACKAGE / "_native"
# No -ffast-math: linking with it flushes subnormals for the whole process.
FLAGS = ["-O3", "-g0", "-ffp-contract=fast", "-fno-math-errno"]
EXTRA_FLAGS = os.environ.get("EGES_CFLAGS", "").split()  # Unlike CFLAGS, these come last and so prevail.
# The machine that we build for, which on macOS may not be the one that we build on.
TARGET = os.environ.get("ARCHFLAGS") or sysconfig.get_platform()
VARIANTS = {"": []}
if "x86_64" in TARGET and "arm64" not in TARGET:
    VARIANTS["_avx2"] = ["-mavx2", "-mfma", "-mprfchw"]
    VARIANTS["_avx512"] = VARIANTS["_avx2"] + [f"-mavx512{part}" for part in ("f", "bw", "dq", "vl", "vnni")]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
}


def extensions(suffix: str, flags: list[str]) -> list[Extension]:
    modules = [
        Extension(
            ".".join(source.with_suffix("").parts) + suffix,
            [str(source)],
            include_dirs=[str(NATIVE)],
            depends=[str(NATIVE / "simd.h")],
            define_macros=[("Py_LIMITED_API", "0x030B0000")],
            extra_compile_args=FLAGS + flags + EXTRA_FLAGS,
            extra_link_args=EXTRA_FLAGS,
            py_limited_api=True,
        )
        for source in sorted(PACKAGE.rglob("*.pyx"))
        if not suffix or "simd cimport" in source.read_text(encoding="utf-8")
    ]
    return cythonize(modules, build_dir=f"build/cython{suffix}", compiler_directives=DIRECTIVES)


setup(
    ext_modules=[module for suffix, flags in VARIANTS.items() for module in extensions(suffix, flags)],
    options={"bdist_wheel": {"py_limited_api": "cp311"}, "build_ext": {"parallel": os.cpu_count()}},
)
