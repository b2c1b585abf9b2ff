# It has no rights. It is there to be given a cloud identity for the object store.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tollgate.metadata" (list . "node") | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
