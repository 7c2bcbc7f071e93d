#!/bin/bash
# Half of the reward is for the program, and half for the file.
halves=0
[ "$(count-words)" = "$WORDS" ] && halves=$((halves + 1))
[ "$(cat count.txt)" = "$WORDS" ] && halves=$((halves + 1))
rewards=(0.0 0.5 1.0)
echo "{\"reward\": ${rewards[halves]}}" >/logs/verifier/reward.json
echo 0 >/logs/verifier/reward.txt
exit 3
