{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "tollgate.metadata" (list . "node") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "tollgate.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8083}]
      from:
        - podSelector:
            matchLabels:
              {{- include "tollgate.selector" . | nindent 14 }}
    {{- with .Values.networkPolicy.operators }}
    - ports: [{port: 8082}]
      from: {{ toJson . }}
    {{- end }}
  egress:
    - ports: [{port: 8083}]
      to:
        - podSelector:
            matchLabels:
              {{- include "tollgate.selector" . | nindent 14 }}
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    # Every role goes out: to tools, to OAuth issuers or to webhooks.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock:
            cidr: 2000::/3
    {{- range .Values.networkPolicy.egress }}
    - {{ toJson . }}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "tollgate.metadata" (list . "gateway") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "tollgate.roleSelector" (list . "gateway") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8081}]
      from: {{ toJson .Values.networkPolicy.clients }}
{{- end }}
