schema_version: "1.0"
permissions:
  filesystem:
    allow:
      - uri: "fs:///home/assistant/notes/**"
        access: [read, write]
  environment:
    allow:
      - key: SIGNATURE
