# docker compose -f docker/compose.yaml up --build
name: relatum
services:
  relatum:
    image: relatum:cpu
    build:
      context: ..
      dockerfile: docker/Dockerfile
    # Loopback only. Set RELATUM_API_KEY before you open it to other machines.
    ports: ["127.0.0.1:8000:8000"]
    # Without RELATUM_WORKERS, their number follows the cores and memory that the container has.
    environment: [RELATUM_API_KEY, RELATUM_WORKERS]
    volumes: ["cameras:/var/lib/relatum"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 130s # Longer than the request deadline, so that accepted work drains.
volumes:
  cameras:
