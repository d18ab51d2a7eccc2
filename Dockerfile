# Any Debian-like image with Python 3.14 or newer, and its venv module.
ARG BASE_IMAGE=python:3.14-slim
ARG NODE_IMAGE=node:26-slim

FROM ${NODE_IMAGE} AS charts
WORKDIR /frontend/component
COPY frontend/component .
RUN npm ci --omit=dev --ignore-scripts --no-audit --no-fund && npm run build

FROM ${BASE_IMAGE} AS build
# The package's extras, separated by commas, and any other packages that plugins import, separated by spaces.
ARG EXTRAS=mujoco
ARG PACKAGES=
# PyPI's torch is built for CUDA, which adds gigabytes that the engine never uses.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
WORKDIR /source
ENV PATH=/opt/streamx/bin:$PATH PIP_NO_CACHE_DIR=1
COPY constraints.txt .
RUN python3 -m venv /opt/streamx && case "$EXTRAS" in *torch* | *atari* | *minatar*) \
      pip install --constraint constraints.txt --no-deps --index-url "$TORCH_INDEX" torch ;; \
    esac
COPY . .
COPY --from=charts /frontend/streamx_frontend/bundle frontend/streamx_frontend/bundle
ENV STREAMX_BUNDLE_IS_BUILT=1
RUN pip install --constraint constraints.txt ".[$EXTRAS]" $PACKAGES

FROM ${BASE_IMAGE}
COPY --from=build /opt/streamx /opt/streamx
RUN useradd --create-home --uid 1000 streamx && install --directory --owner streamx --group streamx /data /plugins
# Compiled kernels are kept with the runs, so that a new container does not compile them again.
# Nothing is rendered, so MuJoCo needs no graphics library.
ENV PATH=/opt/streamx/bin:$PATH NUMBA_CACHE_DIR=/data/kernels MUJOCO_GL=disable PYTHONUNBUFFERED=1
USER streamx
WORKDIR /data
CMD ["streamx", "--help"]
