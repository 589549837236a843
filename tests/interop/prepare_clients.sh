# shellcheck shell=bash
# Installs kafkajs and builds the Go clients. Sourced after tests/prerequisites.sh.

# shellcheck disable=SC2154 # tests/prerequisites.sh sets `target`.
export INTEROP_CLIENTS=$target/interop-clients
debian_gopath=/usr/share/gocode

prepare_kafkajs() {
  local sources=tests/interop/kafkajs directory=$INTEROP_CLIENTS/kafkajs
  need Node.js nodejs command -v node
  mkdir -p "$directory"
  cp "$sources"/* "$directory"
  cmp -s "$sources/package-lock.json" "$directory/installed" && return
  need npm npm command -v npm
  echo "installing kafkajs into $directory" >&2
  npm ci --prefix "$directory" --ignore-scripts --no-audit --no-fund --loglevel error >/dev/null
  cp "$sources/package-lock.json" "$directory/installed"
}

# build_go PROGRAM SOURCE GOPATH
build_go() {
  GO111MODULE=off CGO_ENABLED=0 GOFLAGS='' GOPATH=$3 GOCACHE=$INTEROP_CLIENTS/go-cache \
    go build -o "$INTEROP_CLIENTS/$1" tests/interop/go/main.go "tests/interop/go/$2"
}

# unpack_from_debian SUITE DIRECTORY PACKAGE...: takes packages of another Debian release from this
# machine's mirror, with apt's state kept apart so that the machine itself does not change.
unpack_from_debian() (
  local suite=$1 directory=$2 mirror scratch archive
  shift 2
  # shellcheck disable=SC2016 # apt expands it.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
  [[ -n $mirror ]] || return
  scratch=$(mktemp -d) && cd "$scratch" || return
  trap 'rm -rf "$scratch"' EXIT
  mkdir -p lists/partial
  echo "deb $mirror $suite main" >sources.list
  local apt=(
    apt-get -qq -o "Dir::Etc::SourceList=$scratch/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch" -o Acquire::Languages=none
  )
  # apt downloads as a user of its own.
  chmod 755 . && { ((EUID != 0)) || chown _apt .; } || return
  "${apt[@]}" update && "${apt[@]}" download "${@/%//$suite}" || return
  for archive in *.deb; do
    dpkg-deb --extract "$archive" unpacked || return
  done
  mv unpacked "$directory"
)

prepare_go_clients() {
  if ! command -v apt-get >/dev/null; then
    echo "leaving out Sarama and kafka-go, which come from Debian's packages" >&2
    return
  fi
  need Go golang-go command -v go
  need Sarama golang-github-shopify-sarama-dev test -d $debian_gopath/src/github.com/Shopify/sarama
  need "Go's compression library" golang-github-klauspost-compress-dev \
    test -d $debian_gopath/src/github.com/klauspost/compress
  build_go sarama sarama.go $debian_gopath

  # Up to Debian 13, kafka-go is 0.2.1, which has only the record format that Kafka 4 dropped.
  # Debian 14's packages still change, so trouble with them skips one check and stops no other.
  local newer=$INTEROP_CLIENTS/debian-14
  [[ -d $newer ]] || unpack_from_debian forky "$newer" \
    golang-github-segmentio-kafka-go-dev golang-github-pierrec-lz4-dev || true
  if [[ ! -d $newer ]] || ! build_go kafka-go kafka_go.go "$newer$debian_gopath:$debian_gopath"; then
    rm -f "$INTEROP_CLIENTS/kafka-go"
    echo "leaving out kafka-go: cannot get or build the one in Debian 14" >&2
  fi
}
