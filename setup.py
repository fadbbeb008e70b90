import re
from pathlib import Path

from setuptools import find_namespace_packages, setup

HERE = Path(__file__).parent
STUDY = ["matplotlib>=3.9", "submitit>=1.5"]
TENSORBOARD = ["tensorboardX>=2.6"]
# Before 1.22, ONNX Runtime gives two nodes one name as it optimises our graph, and then refuses it.
EXPORT = ["onnx>=1.17", "onnxruntime>=1.22"]
SERVE = ["fastapi>=0.115", "httptools>=0.6", "uvicorn>=0.30"]
VERSION = re.findall(r'__version__ = "(.+)"', (HERE / "icsl_jax/__init__.py").read_text("utf-8"))[0]

setup(
    name="icsl-jax",
    version=VERSION,
    description="Joint intent classification and slot filling with BERT, in JAX and Flax",
    long_description=(HERE / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    # The configs go inside the package, so that `--config atis` works from a wheel.
    packages=[
        *find_namespace_packages(include=["icsl_jax", "icsl_jax.*"], exclude=["*.__pycache__"]),
        "icsl_jax.configs",
    ],
    package_dir={"icsl_jax": "icsl_jax", "icsl_jax.configs": "configs"},
    package_data={
        "icsl_jax": ["py.typed"],
        "icsl_jax.model.adapter": ["*.safetensors"],
        "icsl_jax.report": ["templates/*"],
        "icsl_jax.serve": ["page.html", "static/*", "static/state/*"],
        "icsl_jax.data": ["benchmarks.toml"],
        "icsl_jax.rejection": ["*.json"],
        "icsl_jax.data.background": ["*.txt", "*.tsv"],
        "icsl_jax.data.demo": ["*.jsonl", "README.md"],
    },
    entry_points={"console_scripts": ["icsl = icsl_jax.__main__:main"]},
    install_requires=[
        "filelock>=3.13",
        # Earlier ones allow JAX 0.11, and fail with it.
        "flax>=0.12.7",
        "huggingface_hub>=1.3",
        "jax>=0.10",
        "jaxtyping>=0.3",
        "jinja2>=3.1",
        "ml_collections>=1.1",
        "ml_dtypes>=0.5",
        # It takes over a second to import. JAX 0.12.2 needs it, but that is not for Python 3.11.
        "ml_dtypes!=0.7.0; python_version < '3.12'",
        "msgspec>=0.19",
        "numpy>=2.0",
        "optax>=0.2.6",
        "orbax-checkpoint>=0.12",
        "platformdirs>=4.0",
        "pooch>=1.8",
        "pyyaml>=6.0.1",
        "regex>=2024.4",
        "rich>=13.7",
        "safetensors>=0.6",
        "scipy>=1.13",
        "seqeval>=1.2.2",
        "tokenizers>=0.22,<1",
        "transformers>=5,<6",
    ],
    extras_require={
        "cuda12": ["jax[cuda12]"],
        "cuda13": ["jax[cuda13]"],
        "export": EXPORT,
        # XLA's GPU compiler without CUDA's libraries. Pinned, since its counts are held to a limit.
        "gpu-compile": [
            "nvidia-cuda-nvcc<14",
            *(
                f"{name}=={version}; python_version {pythons}"
                for name in ("jax", "jax-cuda13-pjrt", "jax-cuda13-plugin")
                for version, pythons in (("0.10.2", "< '3.12'"), ("0.12.1", ">= '3.12'"))
            ),
        ],
        # For a tokenizer that comes as spm.model alone, as DeBERTa-v3's does.
        "sentencepiece": ["sentencepiece>=0.2"],
        "serve": SERVE,
        "study": STUDY,
        "tutorial": [*STUDY, "ipywidgets>=8", "jupyterlab>=4"],
        "tensorboard": TENSORBOARD,
        # PyTorch is the tests' oracle and what the benchmarks race. The package never imports it.
        "test": [
            *EXPORT,
            *SERVE,
            *STUDY,
            *TENSORBOARD,
            "tensorboard",
            "alembic",
            "datasets",
            "httpx",
            "hypothesis",
            "ipykernel",
            "mlflow-skinny",
            "nbclient",
            "pandas",
            "playwright",
            "pytest",
            "pytest-xdist",
            "schemathesis",
            "selenium",
            "sentencepiece",
            "setuptools>=77",
            "torch==2.13.0",
        ],
        "lint": [*EXPORT, *SERVE, "import-linter", "mypy", "ruff", "types-PyYAML", "types-regex"],
    },
)
