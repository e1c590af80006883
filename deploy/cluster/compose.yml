# The scaled-out layout on one host; see docs/scaling.md. The two sides share one network and the
# pairing volume, and nothing else.
name: crypte-cluster

x-process: &process
  extends: {file: ../server.yml, service: server}
  build: {args: {REQUIREMENTS: cluster}}

# It has no network. Its one client reaches it through a socket, so it needs no password or TLS.
x-database: &database
  image: postgres:17
  restart: unless-stopped
  network_mode: none
  environment: {POSTGRES_USER: crypte, POSTGRES_HOST_AUTH_METHOD: trust}
  healthcheck:
    test: [CMD, pg_isready, --host=127.0.0.1, --username=crypte]
    interval: 5s
    start_period: 60s

x-healthy: &healthy {condition: service_healthy, restart: true} # a restart may renew a certificate

x-csp: &csp
  <<: *process
  command: [crypte-csp, serve]
  environment:
    CRYPTE_CSP_STATE_DIR: /state
    CRYPTE_CSP_PAIRING_DIR: /pairing
    CRYPTE_CSP_ROWS_URL: /rows
    CRYPTE_CSP_DATABASE_URL: postgresql://crypte@/crypte?host=/socket
    CRYPTE_CSP_HOST: 0.0.0.0
    CRYPTE_CSP_PORT: "8001"
    CRYPTE_CSP_TLS_NAMES: csp,csp-2,localhost,127.0.0.1
  volumes: [csp:/state, pairing:/pairing, csp-rows:/rows, csp-socket:/socket]
  networks: [between]
  healthcheck:
    test: [CMD, python, /opt/crypte/health.py, CRYPTE_CSP]

x-cluster: &cluster
  CRYPTE_ANALYTICS_SCHEDULER: tls://scheduler:8786
  CRYPTE_ANALYTICS_CLUSTER_DIR: /cluster
  no_proxy: csp,csp-2

x-analytics: &analytics
  <<: *process
  command: [crypte-analytics, serve]
  environment:
    <<: *cluster
    CRYPTE_ANALYTICS_STATE_DIR: /state
    CRYPTE_ANALYTICS_PAIRING_DIR: /pairing
    CRYPTE_ANALYTICS_ROWS_URL: /rows
    CRYPTE_ANALYTICS_DATABASE_URL: postgresql://crypte@/crypte?host=/socket
    CRYPTE_ANALYTICS_HOST: 0.0.0.0
    CRYPTE_ANALYTICS_PORT: "8000"
    CRYPTE_ANALYTICS_TLS_NAMES: localhost,127.0.0.1
    CRYPTE_ANALYTICS_CSP_URL: https://csp:8001,https://csp-2:8001
  volumes:
    - analytics:/state
    - pairing:/pairing:ro
    - analytics-rows:/rows
    - analytics-socket:/socket
    - cluster:/cluster:ro
  networks: [between, cluster]
  healthcheck:
    test: [CMD, python, /opt/crypte/health.py, CRYPTE_ANALYTICS]

services:
  csp-database:
    <<: *database
    volumes: [csp-data:/var/lib/postgresql/data, csp-socket:/var/run/postgresql]

  csp:
    <<: *csp
    ports: ["127.0.0.1:${CSP_PORT:-8001}:8001"]
    depends_on: {csp-database: *healthy}

  csp-2: # starts second, since the first makes the certificate that both present
    <<: *csp
    ports: ["127.0.0.1:${CSP_2_PORT:-8003}:8001"]
    depends_on: {csp: *healthy}

  analytics-database:
    <<: *database
    volumes: [analytics-data:/var/lib/postgresql/data, analytics-socket:/var/run/postgresql]

  scheduler:
    <<: *process
    command: [crypte-analytics, scheduler]
    environment: *cluster
    volumes: [cluster:/cluster]
    networks: [cluster]
    healthcheck:
      test: [CMD, test, -s, /cluster/cluster.crt]

  worker:
    <<: *process
    command: [crypte-analytics, worker]
    scale: ${WORKERS:-2}
    environment: *cluster
    volumes: ["cluster:/cluster:ro", "analytics-rows:/rows:ro"]
    networks: [between, cluster]
    healthcheck: # it holds a connection (01) to the scheduler's port, 8786 in hexadecimal
      test: [CMD, grep, -qs, ":2252 01 ", /proc/net/tcp, /proc/net/tcp6]
    depends_on: {scheduler: *healthy}

  analytics:
    <<: *analytics
    ports: ["127.0.0.1:${ANALYTICS_PORT:-8000}:8000"]
    depends_on: {analytics-database: *healthy, csp: *healthy, scheduler: *healthy}

  analytics-2:
    <<: *analytics
    ports: ["127.0.0.1:${ANALYTICS_2_PORT:-8002}:8000"]
    depends_on: {analytics: *healthy, csp: *healthy, scheduler: *healthy}

networks:
  between:
  cluster: {internal: true}

volumes:
  analytics:
  analytics-data:
  analytics-rows:
  analytics-socket:
  cluster:
  csp:
  csp-data:
  csp-rows:
  csp-socket:
  pairing:
