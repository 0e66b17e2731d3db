# UNTESTED: valid by its schema, but never started. See infra/README.md.
name: kbexpand
services:
  kbexpand:
    build:
      context: ..
      dockerfile: infra/Dockerfile
    command: [serve, --kb, "${KBEXPAND_KB:-/data/kb}", --host, 0.0.0.0, --port, "8000"]
    environment:
      KBEXPAND_TOKEN: ${KBEXPAND_TOKEN:?set it to a long random text}
      # These are passed on if they are set.
      KBEXPAND_WRITE_TOKENS:
      KBEXPAND_READ_TOKENS:
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_REGION:
      AWS_ENDPOINT_URL:
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data", "cache:/cache"]
    shm_size: 2gb # Ray's object store takes 1 GiB.
    init: true # Reaps Ray's orphaned workers.
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8000/readyz"]
      start_period: 2m
volumes:
  data:
  cache:
