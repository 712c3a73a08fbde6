# hlb in front of two instances of a sample application.
#
#   docker compose up -d --build
#   curl localhost:8080
#   docker compose exec hlb hlb status
name: hlb-example

x-api: &api
  image: node:22-alpine
  command: [node, /app/server.js]
  user: node
  environment: { HOST: 0.0.0.0, PORT: "3000" }
  volumes: ["./app:/app:ro"]
  init: true
  restart: unless-stopped

services:
  hlb:
    build: { context: ../.., dockerfile: packaging/Dockerfile }
    ports: ["127.0.0.1:8080:80"]
    volumes:
      # The folder, not the file: an editor replaces the file, and `hlb reload` would not see it.
      - ./config:/etc/hlb:ro
      - state:/var/lib/hlb
      - admin:/run/hlb
    read_only: true
    cap_drop: [ALL]
    # Above drain_timeout, so that Docker does not cut the drain short.
    stop_grace_period: 40s
    restart: unless-stopped

  api-1: *api
  api-2: *api

volumes:
  state:
  admin:
