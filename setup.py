"""Builds the Cython kernels; everything else is declared in pyproject.toml."""

from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup

# No -march: each file in csrc/loops names its own instruction set, chosen at run time.
FLAGS = ["-O3", "-g0", "-ffp-contract=fast"]
# Python's own flags slow the loops: wrapping indices, a frame pointer, and errno for every root.
NUMERIC = ["-fstrict-overflow", "-fno-wrapv", "-fomit-frame-pointer", "-fno-math-errno"]
READING = ["-fwrapv"]  # a damaged file's numbers may overflow

extensions = [
    Extension(
        "spkrec_mpi.kernels.simd",
        ["csrc/simd.pyx", *sorted(glob("csrc/loops/*.c"))],
        include_dirs=["csrc"],
        depends=sorted(glob("csrc/loops/*.h")),
        extra_compile_args=FLAGS + NUMERIC,
    ),
    *(
        Extension(
            f"spkrec_mpi.kernels.{name}",
            [f"csrc/{name}.pyx"],
            include_dirs=["csrc"],
            depends=["csrc/loops/loops.h"],
            extra_compile_args=FLAGS
            + (READING if name in ("cells", "shorten", "unsorted") else NUMERIC),
        )
        for name in ("cells", "frames", "lapack", "rows", "shorten", "sklr", "smo", "unsorted")
    ),
]

setup(
    ext_modules=cythonize(
        extensions,
        include_path=["csrc"],
        build_dir="build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
        },
    ),
    options={"build_ext": {"parallel": 2}},
)
