apiVersion: v2
name: tollgate
description: A tool-execution cluster for AI agents
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
