#!/bin/sh
# Runs three nodes on loopback until interrupted. Their data outlasts the run.
#
# Usage: local-cluster.sh BINARY [DIRECTORY]
set -eu
binary=${1:?usage: local-cluster.sh BINARY [DIRECTORY]}
dir=${2:-./hookwheel-data/cluster}
base=${BASE_PORT:-7870}

umask 077
mkdir -p "$dir"
[ -s "$dir/secret" ] || od -An -N24 -tx1 /dev/urandom | tr -d ' \n' >"$dir/secret"
HOOKWHEEL_CLUSTER_SECRET=$(cat "$dir/secret")
export HOOKWHEEL_CLUSTER_SECRET

pids=
trap 'kill $pids 2>/dev/null || true; wait; exit 0' INT TERM
port=$base
for name in a b c; do
	"$binary" serve --node-name $name --data-dir "$dir/$name" --bootstrap-expect 3 \
		--join "127.0.0.1:$((base + 2)),127.0.0.1:$((base + 12)),127.0.0.1:$((base + 22))" \
		--data-addr "127.0.0.1:$port" --control-addr "127.0.0.1:$((port + 1))" --cluster-addr "127.0.0.1:$((port + 2))" \
		>"$dir/$name.log" 2>&1 &
	pids="$pids $!"
	echo "node $name: pid $!, data http://127.0.0.1:$port, control http://127.0.0.1:$((port + 1)), log $dir/$name.log"
	port=$((port + 10))
done

until [ "$(cat "$dir"/[abc].log 2>/dev/null | grep -c 'msg=ready\|"msg":"ready"')" -eq 3 ]; do
	for pid in $pids; do
		kill -0 "$pid" 2>/dev/null && continue
		tail -n 3 "$dir"/[abc].log >&2
		kill $pids 2>/dev/null || true
		wait
		exit 1
	done
	sleep 1
done

cat <<END

The cluster is ready. Ctrl-C stops it. In another terminal:

  export HOOKWHEEL_SERVER=http://127.0.0.1:$((base + 1)) HOOKWHEEL_DATA_URL=http://127.0.0.1:$base
  export HOOKWHEEL_KEY=\${HOOKWHEEL_ADMIN_KEY:-\$(cat '$dir/a/admin.key')}
  $binary cluster status
END
wait
