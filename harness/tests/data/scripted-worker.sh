#!/bin/sh
# A worker without a clock or a library. Its name says how it misbehaves.
#
# It runs in the test's folder, where `tensors.json` holds the right digests. Its n-th sample
# takes n milliseconds, and each request to `go` leaves a line in `calls`. If there is a file
# `NAME.times`, its lines are the milliseconds instead, over and over.

name=$1

reply() { printf '%s\n' "{\"reply\":$1}"; }
field() { value=${request#*\"$1\":\"}; printf '%s' "${value%%\"*}"; }

# Starts a child that outlives its input, as a hung loader behind a wrapper script would.
linger() {
    sleep 600 &
    echo $$ $! >>pids
    [ -z "$1" ] || kill -s "$1" $PPID
    wait
}

describe() {
    case $name in
    reader) more=',"file_of":"good"' ;;
    choosy) more=',"strategies":[{"name":"slow","tasks":["full_load"]},{"name":"quick","tasks":["full_load"]}]' ;;
    mute) linger ;;
    *) more= ;;
    esac
    contender="\"name\":\"$name\",\"library\":\"script\",\"version\":\"1\",\"extension\":\"txt\""
    reply "\"description\",\"protocol\":9,\"future\":[],\"contenders\":[{$contender,\"scenarios\":[\"full_load\"]$more}]"
}

go() {
    echo "$name $action" >>calls
    count=$(grep -c "^$name $action" calls)
    [ ! -f "$name.times" ] || count=$(sed -n "$((count % $(wc -l <"$name.times") + 1))p" "$name.times")
    case $strategy in slow) count=9 ;; quick) count=3 ;; esac
    time=\"total_ns\":${count}000000
    [ ! -f hang_up ] || kill -s HUP $PPID
    if [ -f suspend ]; then rm suspend; kill -s STOP $PPID; sleep 3; kill -s CONT $PPID; sleep 0.3; fi
    if [ -f signal ] && [ $(($(wc -l <calls) % 3)) = 0 ]; then linger "$(cat signal)"; fi
    case $name-$action in
    full_disk-write) echo data >"$path"; echo "$path: No space left on device" >&2; exit 1 ;;
    watching-write) head -c 8000000 /dev/zero >"$path"; reply "\"done\",$time" ;;
    watching-read) sed -n 's/^rchar: //p' /proc/$PPID/io >>runner_read; reply "\"done\",$time,\"tensors\":$(cat tensors.json)" ;;
    counting*-write) find "${path%/*/*}" -type f | wc -l >>files_found; echo data >"$path"; reply "\"done\",$time" ;;
    renaming-write) echo data >"$path.new"; mv "$path.new" "$path" || exit 1; reply "\"done\",$time" ;;
    rewriting-write) printf da >"$path"; echo ta >>"$path" || exit 1; reply "\"done\",$time" ;;
    hungry-read)
        mkfifo full
        (held=$(head -c 40000000 /dev/zero | tr '\0' x); echo >full; sleep 600; echo "$held") >/dev/null &
        read -r _ <full; rm full
        reply "\"done\",$time,\"tensors\":$(cat tensors.json)" ;;
    *-write) echo data >"$path"; reply "\"done\",$time" ;;
    mended-read) [ -f mended ] || exit 1; reply "\"done\",$time,\"tensors\":$(cat tensors.json)" ;;
    holding*-read) reply '"stopped"' ;;
    endless-read) printf '{'; yes | tr -d '\n' ;;
    cold-read) reply "\"done\",$time,\"disk_read_bytes\":4096,\"tensors\":$(cat tensors.json)" ;;
    crash-read) echo '=boom' >&2; kill -s SEGV $$ ;;
    garbled-read) echo '{"reply":' ;;
    wrong_bytes-read) reply "\"done\",$time,\"tensors\":$(sed 's/"crc32":[0-9]*/"crc32":7/' tensors.json)" ;;
    direct-read) reply "\"done\",$time,\"disk_read_bytes\":1073741824,\"tensors\":$(cat tensors.json)" ;;
    cached-read) reply "\"done\",$time,\"disk_read_bytes\":0,\"tensors\":$(cat tensors.json)" ;;
    *) [ "$(cat "$path")" = data ] && reply "\"done\",$time,\"tensors\":$(cat tensors.json)" ;;
    esac
}

echo 'a banner that is no reply'
while read -r request; do
    case $(field op) in
    describe) describe ;;
    prepare)
        action=$(field action) path=$(field path) strategy=$(field strategy)
        echo "$name prepare $action" >>steps
        [ "$name" != hang ] || linger
        reply '"ready"'
        ;;
    go) echo "$name go $action" >>steps; go ;;
    release) echo "$name release $action" >>steps; reply "\"done\",$time,\"tensors\":$(cat tensors.json)" ;;
    esac
done
