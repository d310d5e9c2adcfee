# Build it on a Jetson, in the root of this repository. See docs/how-to/deployment.md.
# BASE is an image with the board's JetPack (CUDA with nvcc, TensorRT) and ROS 2.
ARG BASE=dustynv/ros:humble-desktop-l4t-r36.4.0
FROM ${BASE}

# Empty: the setup.bash in /opt/ros/DISTRO/install or /opt/ros/DISTRO.
ARG ROS_SETUP=
# The Python that has ROS 2 and TensorRT. In many Jetson images it is that of /opt/venv.
ARG PYTHON=python3
# Empty: pip's own default. Many Jetson images name an index that is gone.
ARG PIP_INDEX=
ARG EXTRAS="bags coco hub tracking"
SHELL ["/bin/bash", "-c"]
COPY . /usr/src/yolo_trt_ros
RUN source "${ROS_SETUP:-$(ls /opt/ros/"${ROS_DISTRO:-humble}"/{install/,}setup.bash 2>/dev/null | head -n 1)}" \
    && env -u PIP_INDEX_URL -u PIP_EXTRA_INDEX_URL -u PIP_TRUSTED_HOST PIP_CONFIG_FILE=/dev/null \
       ${PIP_INDEX:+PIP_INDEX_URL="$PIP_INDEX"} PYTHON="$(command -v "$PYTHON")" \
       DEBIAN_FRONTEND=noninteractive PIP_NO_CACHE_DIR=1 \
       /usr/src/yolo_trt_ros/scripts/install-jetson --system --container $EXTRAS \
    && rm -rf /var/lib/apt/lists/*

# Keep this volume, or every start builds the engine again.
ENV XDG_CACHE_HOME=/var/cache
VOLUME /var/cache/yolo_trt_ros
STOPSIGNAL SIGINT
ENTRYPOINT ["/bin/bash", "-c", "source /opt/yolo_trt_ros/install/setup.bash && exec \"$@\"", "--"]
CMD ["yolo_trt", "doctor"]
