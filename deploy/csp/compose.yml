# One operator's server, on a host of its own; see docs/operations.md.
name: crypte-csp

services:
  csp:
    extends: {file: ../server.yml, service: server}
    command: [crypte-csp, serve]
    environment:
      CRYPTE_CSP_STATE_DIR: /state
      CRYPTE_CSP_PAIRING_DIR: /state/pairing
      CRYPTE_CSP_HOST: 0.0.0.0
      CRYPTE_CSP_PORT: "8001"
      CRYPTE_CSP_TLS_NAMES: ${CSP_NAME:?set it in .env}
    volumes: [state:/state]
    ports: ["8001:8001"]
    healthcheck:
      test: [CMD, python, /opt/crypte/health.py, CRYPTE_CSP]

volumes:
  state:
