"""Build the native modules; those that use vector primitives are built once for each instruction set."""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

PACKAGE = Path("eges_c")
HEADER = PACKAGE / "_simd.h"
# No -ffast-math: linking with it flushes subnormals for the whole process.
FLAGS = [] if os.name == "nt" else ["-O3", "-g0", "-ffp-contract=fast", "-fno-math-errno"]
VARIANTS = {"": []}
if sysconfig.get_platform().endswith("x86_64"):
    VARIANTS["_avx2"] = ["-mavx2", "-mfma", "-mprfchw"]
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
            f"{PACKAGE}.{source.stem}{suffix}",
            [str(source)],
            include_dirs=[str(PACKAGE)],
            depends=[str(HEADER)] if vectorised else [],
            define_macros=[("Py_LIMITED_API", "0x030B0000")],
            extra_compile_args=FLAGS + flags,
            py_limited_api=True,
        )
        for source in sorted(PACKAGE.glob("*.pyx"))
        if (vectorised := "_simd cimport" in source.read_text(encoding="utf-8")) or not suffix
    ]
    return cythonize(modules, build_dir=f"build/cython{suffix}", compiler_directives=DIRECTIVES)


setup(
    ext_modules=[module for suffix, flags in VARIANTS.items() for module in extensions(suffix, flags)],
    options={"bdist_wheel": {"py_limited_api": "cp311"}, "build_ext": {"parallel": os.cpu_count()}},
)
