# infra/README.md says how far this image is tested. From the repository's root:
#   docker build -f infra/Dockerfile -t kbexpand:cpu .
#   docker build -f infra/Dockerfile -t kbexpand:gpu --build-arg COMPUTE=cu130 .

FROM python:3.11-bookworm AS dependencies
# One of torch's builds. cu130 has kernels for Turing to Blackwell, and cu126 for Maxwell to Hopper.
ARG COMPUTE=cpu
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /src
COPY pyproject.toml constraints.txt ./
RUN python -m venv /opt/venv \
 && pip install -c constraints.txt --no-deps --index-url "https://download.pytorch.org/whl/$COMPUTE" torch
# faiss-cpu and faiss-gpu install the same module, so one takes the other's place in the list.
# faiss-gpu links to CUDA 12, so an image for CUDA 13 keeps faiss-cpu.
RUN python -c "import tomllib; p = tomllib.load(open('pyproject.toml', 'rb'))['project']; extras = p['optional-dependencies']; \
    print(*p['dependencies'], *extras['osm'], *extras['rdf'], sep='\n')" > requirements.txt \
 && case "$COMPUTE" in cu12*) sed -i 's/^faiss-cpu.*/faiss-gpu==1.15.1/' requirements.txt;; esac \
 && pip install -c constraints.txt -r requirements.txt

FROM dependencies AS project
COPY README.md LICENSE ./
COPY kbexpand kbexpand
RUN pip wheel --no-deps --wheel-dir /wheel . \
 && HF_HUB_CACHE=/opt/encoders python -c \
    "from kbexpand.model import hub, kinds; list(map(kinds.untrained_model, [hub.ENGLISH_BASE, hub.MULTILINGUAL_BASE]))"

FROM python:3.11-slim-bookworm
# osmium links to libexpat. KubeRay's probes run wget, and it may start Ray in a login shell, which resets PATH.
# Debian's versions are not pinned, since it withdraws old ones, and $PATH is for that shell to expand.
# hadolint ignore=DL3008,SC2016
RUN apt-get update \
 && apt-get install --yes --no-install-recommends libexpat1 wget \
 && rm -rf /var/lib/apt/lists/* \
 && echo 'export PATH=/opt/venv/bin:$PATH' > /etc/profile.d/kbexpand.sh \
 && useradd --uid 1000 --user-group --create-home kbexpand \
 && install -d -o kbexpand -g kbexpand /data /cache
COPY --from=dependencies /opt/venv /opt/venv
COPY --from=project --chown=1000:1000 /opt/encoders /opt/encoders
RUN --mount=from=project,source=/wheel,target=/wheel /opt/venv/bin/pip install --no-cache-dir --no-deps /wheel/*.whl
ENV PATH=/opt/venv/bin:$PATH \
    HF_HUB_CACHE=/opt/encoders \
    HF_HUB_OFFLINE=1 \
    KBEXPAND_CACHE=/cache \
    RAY_USAGE_STATS_ENABLED=0
# On a GPU, torch would send some matrix products to Triton, which needs a C compiler.
ENV TORCH_DISABLE_NATIVE_JIT=1
# Some Kubernetes hosts mount the GPU's driver here without telling the loader.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 1000:1000
WORKDIR /data
# Fail the build, rather than the first job, if this user lacks a library or an encoder.
RUN --network=none bash -lc 'ray --version' \
 && python -c "import deepspeed, faiss, lance, osmium" \
 && python -c \
    "from kbexpand.model import hub, kinds; list(map(kinds.untrained_model, [hub.ENGLISH_BASE, hub.MULTILINGUAL_BASE]))"
EXPOSE 8000
ENTRYPOINT ["kbexpand"]
CMD ["serve", "--kb", "/data/kb", "--host", "0.0.0.0", "--port", "8000"]
