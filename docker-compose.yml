# Both servers on one host. They make their own secrets; see docs/deployment.md.
name: crypte

x-server: &server
  build: .
  restart: unless-stopped
  stop_grace_period: 40s # running queries get 30
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  ulimits:
    core: 0 # a dump would hold keys or masks
  logging:
    driver: local # rotates

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 5
  start_period: 60s

services:
  csp:
    <<: *server
    command: [crypte-csp, serve]
    environment:
      CRYPTE_CSP_STATE_DIR: /state
      CRYPTE_CSP_PAIRING_DIR: /pairing
      CRYPTE_CSP_HOST: 0.0.0.0
      CRYPTE_CSP_PORT: "8001"
      CRYPTE_CSP_TLS_NAMES: csp,localhost,127.0.0.1
    volumes:
      - csp:/state
      - pairing:/pairing
    ports:
      - 127.0.0.1:${CSP_PORT:-8001}:8001
    healthcheck:
      <<: *health
      test: [CMD, python, /opt/crypte/health.py, CRYPTE_CSP]

  analytics:
    <<: *server
    command: [crypte-analytics, serve]
    environment:
      CRYPTE_ANALYTICS_STATE_DIR: /state
      CRYPTE_ANALYTICS_PAIRING_DIR: /pairing
      CRYPTE_ANALYTICS_HOST: 0.0.0.0
      CRYPTE_ANALYTICS_PORT: "8000"
      CRYPTE_ANALYTICS_TLS_NAMES: analytics,localhost,127.0.0.1
      CRYPTE_ANALYTICS_CSP_URL: https://csp:8001
      no_proxy: csp # Docker passes its own proxy settings on to containers
    volumes:
      - analytics:/state
      - pairing:/pairing:ro
    ports:
      - 127.0.0.1:${ANALYTICS_PORT:-8000}:8000
    healthcheck:
      <<: *health
      test: [CMD, python, /opt/crypte/health.py, CRYPTE_ANALYTICS]
    depends_on:
      csp:
        condition: service_healthy
        restart: true # the AS reads the pairing volume only when it starts

volumes:
  analytics:
  csp:
  pairing: # the AS's credential and the CSP's certificate, nothing else
