name: streamx-lab

x-service: &service
  build:
    context: .
    args:
      EXTRAS: ${STREAMX_EXTRAS:-mujoco}
      PACKAGES: ${STREAMX_PACKAGES:-}
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-health: &health
  interval: 10s
  timeout: 5s
  start_period: 60s

# The port is published only on 127.0.0.1, so there is no token. To publish more, drop the front end's --no-token.
services:
  backend:
    <<: *service
    command:
      [streamx, serve, --host, 0.0.0.0, --port, "8000", --allow-host, backend, --no-token, --data, /data/runs, --plugin, /plugins]
    volumes:
      - data:/data
      - ${STREAMX_PLUGINS:-./plugins}:/plugins:ro
    # Time for each worker to save its run.
    stop_grace_period: 30s
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/api/health')"]

  frontend:
    <<: *service
    command:
      [python, -m, streamx_frontend, --host, 0.0.0.0, --port, "8501", --allow-host, frontend, --no-token, --backend, "http://backend:8000"]
    ports:
      - 127.0.0.1:${STREAMX_PORT:-8501}:8501
    depends_on:
      backend:
        condition: service_healthy
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8501/api/health')"]

volumes:
  data:
