# Train on a GPU: docker compose -f compose.yaml -f cuda.yaml up -d
services:
  gateway:
    build: {context: ../.., dockerfile: deploy/Dockerfile, target: cuda}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
