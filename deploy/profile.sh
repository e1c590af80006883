#!/bin/sh
# Writes an operator's profile for the servers that `docker compose up` started.
# Usage: deploy/profile.sh [FOLDER]. Each run revokes the tokens of the run before.
set -eu
umask 077

checkout=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd)
folder=${1:-$checkout/crypte-profile}
mkdir -p -- "$folder"
folder=$(CDPATH='' cd -- "$folder" && pwd)
cd "$checkout"

ask() {
  docker compose exec -T "$1" "crypte-$1" "$2" </dev/null
}

url() {
  published=$(docker compose port "$1" "$2") && echo "https://127.0.0.1:${published##*:}"
}

# Tokens come last, so that a server that is down leaves the old profile valid.
analytics_url=$(url analytics 8000)
csp_url=$(url csp 8001)
analytics_certificate=$(ask analytics certificate)
csp_certificate=$(ask csp certificate)
token=$(ask analytics token)
csp_token=$(ask csp token)

cd "$folder"
rm -f profile.toml # an existing file would keep its mode
printf '%s\n' "$analytics_certificate" >analytics.crt
printf '%s\n' "$csp_certificate" >csp.crt
cat >profile.toml <<EOF
analytics_url = "$analytics_url"
csp_url = "$csp_url"
token = "$token"
csp_token = "$csp_token"
analytics_ca = "analytics.crt"
csp_ca = "csp.crt"
EOF
echo "$folder/profile.toml"
