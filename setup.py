"""Builds with colcon and with pip. Humble's setuptools does not read pyproject.toml's metadata."""

from glob import glob

from setuptools import find_packages, setup

PACKAGE = "yolo_trt_ros"
EXTRAS = {
    "bags": ["mcap>=1.1", "rosbags>=0.11", "zstandard"],
    "coco": ["pycocotools"],
    "hub": ["huggingface_hub"],
    "litert": ["ai-edge-litert"],
    "tracking": ["scipy"],
}

setup(
    name=PACKAGE,
    version="0.1.0",
    description="YOLO detection and segmentation for ROS 2, through TensorRT",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[PACKAGE, f"{PACKAGE}.*"]),
    package_data={
        PACKAGE: ["py.typed"],
        f"{PACKAGE}.io.bags": ["vision_msgs/*.msg"],
        f"{PACKAGE}.runners.cuda": ["kernels/*.cu"],
        f"{PACKAGE}.models": ["coco.names"],
        f"{PACKAGE}.sample": ["shapes.onnx"],
    },
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (f"share/{PACKAGE}", ["package.xml"]),
        (f"share/{PACKAGE}/launch", glob("launch/*.yaml")),
        (f"share/{PACKAGE}/config", glob("config/*.*")),
        (f"share/{PACKAGE}/config/models", glob("config/models/*.yaml")),
    ],
    install_requires=[
        "numpy>=1.21",
        "onnx>=1.15",
        "onnxruntime>=1.18",
        "opencv-python-headless>=4.5.4",
        "pillow>=9",
        "pyyaml>=5.4",
        "tqdm",
    ],
    extras_require={
        **EXTRAS,
        "all": [requirement for extra in EXTRAS.values() for requirement in extra],
        "cuda": ["cuda-bindings>=12.8", "pycuda>=2024.1"],
        "test": ["hypothesis", "pytest", "pytest-timeout"],
    },
    entry_points={
        "console_scripts": [
            f"detector_node = {PACKAGE}.ros.main:main",
            f"play_when_ready = {PACKAGE}.ros.tools.play_when_ready:main",
            f"yolo_trt = {PACKAGE}.cli.main:main",
        ]
    },
    zip_safe=False,
)
