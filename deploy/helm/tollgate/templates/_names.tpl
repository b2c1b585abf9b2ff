{{/* Short enough to leave room for a role and a pod's suffix. */}}
{{- define "tollgate.name" -}}
{{- ternary .Release.Name (printf "%s-tollgate" .Release.Name) (contains "tollgate" .Release.Name) | trunc 36 | trimSuffix "-" -}}
{{- end -}}

{{- define "tollgate.selector" -}}
app.kubernetes.io/name: tollgate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes a list of the root context and a role. */}}
{{- define "tollgate.roleSelector" -}}
{{ include "tollgate.selector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* Takes a list of the root context and the end of the object's name. */}}
{{- define "tollgate.metadata" -}}
{{- $root := first . -}}
name: {{ include "tollgate.name" $root }}-{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "tollgate.selector" $root | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end -}}
