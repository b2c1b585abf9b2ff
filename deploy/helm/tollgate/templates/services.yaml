apiVersion: v1
kind: Service
metadata:
  {{- include "tollgate.metadata" (list . "gateway") | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "tollgate.roleSelector" (list . "gateway") | nindent 4 }}
  ports:
    - {name: mcp, port: 8081, targetPort: mcp}
---
# Apart from the gateway's, so that publishing MCP does not publish this.
apiVersion: v1
kind: Service
metadata:
  {{- include "tollgate.metadata" (list . "admin") | nindent 2 }}
spec:
  selector:
    {{- include "tollgate.roleSelector" (list . "gateway") | nindent 4 }}
  ports:
    - {name: admin, port: 8082, targetPort: admin}
