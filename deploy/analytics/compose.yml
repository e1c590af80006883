# One operator's server, on a host of its own; see docs/operations.md.
name: crypte-analytics

services:
  analytics:
    extends: {file: ../server.yml, service: server}
    command: [crypte-analytics, serve]
    environment:
      CRYPTE_ANALYTICS_STATE_DIR: /state
      CRYPTE_ANALYTICS_PAIRING_DIR: /state/pairing
      CRYPTE_ANALYTICS_HOST: 0.0.0.0
      CRYPTE_ANALYTICS_PORT: "8000"
      CRYPTE_ANALYTICS_TLS_NAMES: ${ANALYTICS_NAME:?set it in .env}
      CRYPTE_ANALYTICS_CSP_URL: ${CSP_URL:?set it in .env}
    volumes: [state:/state]
    ports: ["8000:8000"]
    healthcheck:
      test: [CMD, python, /opt/crypte/health.py, CRYPTE_ANALYTICS]

volumes:
  state:
