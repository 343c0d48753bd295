apiVersion: v2
name: penstock
description: A distributed rate limiter with its own counter store
type: application
version: 0.1.0
kubeVersion: ">=1.25.0-0"
