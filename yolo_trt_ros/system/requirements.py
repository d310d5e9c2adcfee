"""The package's version, and the libraries that it needs. setup.py and the installer read this."""

from __future__ import annotations

VERSION = "0.1.0"
# These abort on import where some cores are offline, as in an AGX Orin's default power mode.
_ABORTING_ON_ARM = ",".join(f"!=1.{minor}.*" for minor in range(19, 27))
OLDEST_OPENCV = (4, 5, 4)
REQUIRED = [
    "filelock>=3",
    "numpy>=1.21",
    "onnx>=1.15",
    # These Pythons are left with ONNX Runtime 1.18, which needs an onnx of its time.
    'onnx<1.18; platform_machine == "aarch64" and python_version < "3.11"',
    'onnxruntime>=1.18.1; platform_machine != "aarch64"',
    f'onnxruntime>=1.18.1,{_ABORTING_ON_ARM}; platform_machine == "aarch64"',
    "opencv-python-headless>={}.{}.{}".format(*OLDEST_OPENCV),
    "pillow>=9",
    "pyyaml>=5.4",
    "simplejpeg>=1.6",
    "tqdm",
]
EXTRAS_FROM_PYTHON_3_10 = ("bags", "litert", "ray", "video")
_FROM_3_10 = 'python_version >= "3.10"'
# Foxglove's package checks for a later protobuf than it asks for.
_FOR_BAGS = (
    "mcap>=1.1",
    "rosbags>=0.11",
    "zstandard",
    "foxglove-schemas-protobuf",
    "protobuf>=5.29.6",
)
_FEATURES = {
    "bags": [f"{name}; {_FROM_3_10}" for name in _FOR_BAGS],
    "coco": ["pycocotools>=2.0.4", "pillow"],
    "hub": ["huggingface_hub"],
    "litert": [f"ai-edge-litert; {_FROM_3_10}"],
    "plots": ["matplotlib>=3.3"],
    "prompts": ["tokenizers", "pillow"],
    "tracking": ["scipy>=1.6"],
    "triton": ["tritonclient[grpc,http]"],
    # From this version on, FFmpeg reports an H.265 frame that builds on a lost one.
    "video": [f"av>=16; {_FROM_3_10}"],
}
EXTRAS = {
    **_FEATURES,
    "all": [requirement for extra in _FEATURES.values() for requirement in extra],
    "cuda": [
        'cuda-bindings>=12.8; python_version >= "3.9"',
        'cuda-python>=11.8; python_version < "3.9"',
        "pycuda>=2024.1",
    ],
    "export": ["torch", "transformers", "tokenizers<1"],
    "ray": [f"ray>=2.9; {_FROM_3_10}"],
    "test": ["hypothesis", "pytest", "pytest-timeout"],
}
