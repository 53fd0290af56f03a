# docker compose -f docker/compose.gpu.yaml up --build
name: relatum
services:
  relatum:
    extends: { file: compose.yaml, service: relatum }
    image: relatum:gpu
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args: { DEVICE: cuda }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]
volumes:
  cameras:
