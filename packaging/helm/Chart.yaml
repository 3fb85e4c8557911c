apiVersion: v2
name: epochcast
description: Leader epochs, and durable broadcast in one order
type: application
version: 0.2.0
kubeVersion: ">=1.25.0-0"
