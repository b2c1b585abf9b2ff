schema_version: "1.0"
permissions:
  network:
    allow:
      - host: example.com
resources:
  limits:
    timeout: 10s
