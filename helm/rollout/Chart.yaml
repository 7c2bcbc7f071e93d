apiVersion: v2
name: rollout
description: Runs a policy as an agent in sealed sandboxes and hands trainers the exact tokens.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
