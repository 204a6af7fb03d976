# From the repository's root: docker build -f infra/Dockerfile -t my-registry/infusion-pipeline:0.1.0 .
# torch's wheels bring their own CUDA 13.0, so no base image can disagree with them. Nodes need NVIDIA driver 580 or newer.
FROM python:3.11-slim-bookworm

# torch.compile needs a compiler, KubeRay's probes need wget, and the cluster launcher needs ssh and rsync.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ wget openssh-client rsync \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /app
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY pipeline pipeline
# The AWS autoscaler needs boto3.
RUN pip install --no-cache-dir --constraint constraints.txt . boto3 && rm -rf build pipeline *.egg-info
COPY jobs jobs
COPY manifests manifests

RUN useradd --create-home --uid 1000 ray
USER 1000
ENV HF_HOME=/home/ray/.cache/huggingface \
    TORCHINDUCTOR_CACHE_DIR=/home/ray/.cache/inductor \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    RAY_USAGE_STATS_ENABLED=0
