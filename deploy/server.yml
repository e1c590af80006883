# What the two operators' compose files share.
services:
  server:
    build: ..
    restart: unless-stopped
    stop_grace_period: 40s
    read_only: true
    init: true
    cap_drop: [ALL]
    tmpfs: [/tmp]
    security_opt: ["no-new-privileges:true"]
    ulimits: {core: 0} # a dump would hold keys or masks
    logging: {driver: local}
    healthcheck: {interval: 5s, timeout: 5s, retries: 5, start_period: 60s}
