#!/usr/bin/env bash
# Runs Apache Kafka in KRaft mode on loopback, for tests and local work.
#
#   kafka.sh start        start every node on empty storage and wait for it
#   kafka.sh stop         stop every node and delete its storage
#   kafka.sh brokers      print the bootstrap addresses
#   kafka.sh secrets      print the folder of KAFKA_SECURE's files
#   kafka.sh kill N       kill -9 node N (1 is the first), keeping its storage
#   kafka.sh revive N     start node N again
#
# KAFKA_NODES (1) is the cluster's size and its replication factor. Node N
# listens on KAFKA_PORT (19092) + 2(N-1), and its controller one port higher.
# KAFKA_GC (Serial) names the JVM's collector.
# KAFKA_DIR holds the jars, storage and logs. Needs Java 17 and Maven.
#
# KAFKA_SECURE=1 gives a single node an authorizer and two more listeners: mutual
# TLS on KAFKA_PORT + 2, and TLS with SASL on KAFKA_PORT + 3. The plain listener
# keeps all rights. The folder has their addresses and a new CA. Needs openssl.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
nodes=${KAFKA_NODES:-1}
port=${KAFKA_PORT:-19092}
dir=${KAFKA_DIR:-$here/../../.cache/kafka}
mkdir -p "$dir"
dir=$(cd "$dir" && pwd)
jars=$dir/jars
cluster=$dir/cluster-$port
secrets=$cluster/.secrets

broker_port() { echo $((port + 2 * ($1 - 1))); }

fetch_jars() {
  cmp -s "$here/pom.xml" "$jars/pom.xml" && return
  rm -rf "$jars"
  mvn -q -B -f "$here/pom.xml" \
    org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies \
    -DincludeScope=runtime -DoutputDirectory="$jars"
  cp "$here/pom.xml" "$jars/pom.xml"
}

make_certificates() (
  mkdir -m 700 "$secrets" && cd "$secrets" || exit
  new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30)
  "${new[@]}" -subj /CN=local-ca -keyout ca.key -out ca.pem &&
    "${new[@]}" -subj /CN=broker -keyout broker.key -out broker.crt -CA ca.pem -CAkey ca.key \
      -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE &&
    cat broker.key broker.crt >broker.pem
)

# Prints settings that take the place of earlier ones of the same name.
secure_settings() {
  local mtls=127.0.0.1:$((port + 2)) sasl=127.0.0.1:$((port + 3)) module=org.apache.kafka.common.security
  echo "$mtls" >"$secrets/mtls-broker"
  echo "$sasl" >"$secrets/sasl-broker"
  cat <<PROPS
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$((port + 1)),MTLS://$mtls,SASL://$sasl
advertised.listeners=PLAINTEXT://127.0.0.1:$port,MTLS://$mtls,SASL://$sasl
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,MTLS:SSL,SASL:SASL_SSL
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
ssl.keystore.type=PEM
ssl.keystore.location=$secrets/broker.pem
ssl.truststore.type=PEM
ssl.truststore.location=$secrets/ca.pem
listener.name.mtls.ssl.client.auth=required
listener.name.sasl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl.plain.sasl.jaas.config=$module.plain.PlainLoginModule required user_plain="plain-password";
listener.name.sasl.scram-sha-256.sasl.jaas.config=$module.scram.ScramLoginModule required;
listener.name.sasl.scram-sha-512.sasl.jaas.config=$module.scram.ScramLoginModule required;
# Takes unsigned JSON Web Tokens.
listener.name.sasl.oauthbearer.sasl.jaas.config=$module.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";
# Short sessions, so that tests see clients log in again.
connections.max.reauth.ms=3000
PROPS
}

configure() {
  local n=$1 p voters="" i
  p=$(broker_port "$n")
  for i in $(seq "$nodes"); do voters+="$i@127.0.0.1:$(($(broker_port "$i") + 1)),"; done
  mkdir -p "$cluster/$n"
  cat >"$cluster/$n/server.properties" <<PROPS
process.roles=broker,controller
node.id=$n
log.dirs=$cluster/$n/data
controller.quorum.voters=${voters%,}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:$p,CONTROLLER://127.0.0.1:$((p + 1))
advertised.listeners=PLAINTEXT://127.0.0.1:$p
inter.broker.listener.name=PLAINTEXT
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
auto.create.topics.enable=false
default.replication.factor=$nodes
min.insync.replicas=$((nodes / 2 + 1))
offsets.topic.replication.factor=$nodes
offsets.topic.num.partitions=$nodes
transaction.state.log.replication.factor=$nodes
transaction.state.log.min.isr=$((nodes / 2 + 1))
transaction.state.log.num.partitions=$nodes
share.coordinator.state.topic.replication.factor=$nodes
share.coordinator.state.topic.min.isr=1
# Short timers, so that tests of crashes and hand-overs are quick.
transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
group.consumer.min.heartbeat.interval.ms=500
group.consumer.heartbeat.interval.ms=500
group.consumer.min.session.timeout.ms=6000
group.consumer.session.timeout.ms=6000
# Index files are preallocated for each of the tests' many partitions.
log.index.size.max.bytes=1048576
PROPS
  if [ -n "${KAFKA_SECURE:-}" ]; then
    make_certificates 2>"$cluster/openssl.log" || { cat "$cluster/openssl.log" >&2 && exit 1; }
    secure_settings >>"$cluster/$n/server.properties"
  fi
  java -XX:TieredStopAtLevel=1 -cp "$jars/*" kafka.tools.StorageTool format \
    -t a2V5cmFpbC1sb2NhbC0wMQ -c "$cluster/$n/server.properties" >"$cluster/$n/kafka.log" 2>&1
}

launch() {
  nohup java -Xms256m -Xmx1g "-XX:+Use${KAFKA_GC:-Serial}GC" -Dorg.slf4j.simpleLogger.showDateTime=true \
    -cp "$jars/*" kafka.Kafka "$cluster/$1/server.properties" \
    </dev/null >"$cluster/$1/kafka.log" 2>&1 &
  echo $! >"$cluster/$1/pid"
}

# A pid file can outlive its process, so check that the pid is still this node.
running() {
  [ -f "$cluster/$1/pid" ] &&
    ps -ww -o args= -p "$(cat "$cluster/$1/pid")" | grep -qF "$cluster/$1/server.properties"
}

await() {
  for _ in $(seq 600); do
    grep -q 'Kafka Server started' "$cluster/$1/kafka.log" && return
    sleep 0.2
    running "$1" || break
  done
  tail -n 20 "$cluster/$1/kafka.log" >&2
  echo "Kafka node $1 did not start; its log is $cluster/$1/kafka.log" >&2
  exit 1
}

halt() {
  running "$1" || return 0
  kill -9 "$(cat "$cluster/$1/pid")"
  while running "$1"; do sleep 0.1; done
}

stop() {
  local node
  for node in "$cluster"/*/; do halt "$(basename "$node")"; done
  rm -rf "$cluster"
}

brokers() {
  local n list=""
  for n in $(seq "$nodes"); do list+="127.0.0.1:$(broker_port "$n"),"; done
  echo "${list%,}"
}

case ${1:-} in
start)
  if [ -n "${KAFKA_SECURE:-}" ] && [ "$nodes" != 1 ]; then
    echo "KAFKA_SECURE is for one node: unset KAFKA_NODES" >&2
    exit 2
  fi
  fetch_jars
  stop
  for n in $(seq "$nodes"); do configure "$n" && launch "$n"; done
  for n in $(seq "$nodes"); do await "$n"; done
  echo "Kafka is listening on $(brokers)"
  ;;
stop) stop ;;
brokers) brokers ;;
secrets) echo "$secrets" ;;
kill) halt "${2:?which node?}" ;;
revive) running "${2:?which node?}" || { launch "$2" && await "$2"; } ;;
*)
  sed -n '2,18s/^# \{0,1\}//p' "$0" >&2
  exit 2
  ;;
esac
