# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up -d --build
# The host needs an NVIDIA driver and the NVIDIA Container Toolkit. The API and the trainer share one GPU.

x-gpu: &gpu
  image: h2n:0.3.0-cuda
  environment:
    # Not `auto`: a GPU that is missing should stop the start, not slow the service unseen.
    H2N_DEVICE: cuda
  deploy:
    resources:
      reservations:
        devices:
          - driver: nvidia
            count: 1
            capabilities: [gpu]

services:
  api:
    <<: *gpu
    build:
      args:
        TORCH_INDEX_URL: ""
  trainer: *gpu
