{{- range $role, $roles := dict "gateway" "gateway" "ledger" "ledger,limiter" "executor" "executor" }}
{{- $values := index $.Values $role }}
{{- $selector := include "tollgate.roleSelector" (list $ $role) }}
{{- $name := include "tollgate.name" $ }}
{{- $settings := dict
  "TOLLGATE_ROLES" $roles
  "TOLLGATE_LISTEN" (printf "%s:8081" $.Values.bindAddress)
  "TOLLGATE_ADMIN_LISTEN" (printf "%s:8082" $.Values.bindAddress)
  "TOLLGATE_CLUSTER_LISTEN" "$(POD_IP):8083"
  "TOLLGATE_PUBLIC_URL" ($.Values.publicUrl | default (printf "http://%s-gateway.%s.svc:8081" $name $.Release.Namespace))
  "TOLLGATE_OBJECT_STORE" (required "Set objectStore to s3://BUCKET/PREFIX" $.Values.objectStore)
  "TOLLGATE_SHUTDOWN_TIMEOUT" (printf "%ds" (int $.Values.shutdownSeconds))
  "TOLLGATE_DRAIN_DELAY" "5s"
  "TOLLGATE_LOG_FORMAT" "json"
}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tollgate.metadata" (list $ $role) | nindent 2 }}
spec:
  {{- if ge (int $values.minReplicas) (int $values.maxReplicas) }}
  replicas: {{ $values.minReplicas }}
  {{- end }}
  strategy:
    # What a node hands over has somewhere to go.
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $selector | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}-node
      automountServiceAccountToken: false
      # These would be TOLLGATE_* variables too.
      enableServiceLinks: false
      # After its calls, a node still has workspaces to save.
      terminationGracePeriodSeconds: {{ add $.Values.shutdownSeconds 90 }}
      imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
      nodeSelector: {{ toJson $values.nodeSelector }}
      tolerations: {{ toJson $values.tolerations }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- $selector | nindent 14 }}
      containers:
        - name: tollgate
          image: {{ required "Set image.repository to where you pushed the image" $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}
          envFrom:
            - secretRef:
                name: {{ $.Values.secretName | quote }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: TOLLGATE_NODE_ID
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            # By name, since without it each pod would be a single node with a ledger of its own.
            - name: TOLLGATE_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: {{ $.Values.secretName | quote }}, key: TOLLGATE_DATABASE_URL}
            {{- range $variable, $value := mergeOverwrite $settings $.Values.env $values.env }}
            - name: {{ $variable | quote }}
              value: {{ $value | quote }}
            {{- end }}
          ports:
            - {name: mcp, containerPort: 8081}
            - {name: admin, containerPort: 8082}
            - {name: cluster, containerPort: 8083}
          startupProbe:
            httpGet: {path: /health, port: mcp}
            periodSeconds: 2
            failureThreshold: 90
          # A database that is away fails /ready and not /health, so it restarts nothing.
          livenessProbe:
            httpGet: {path: /health, port: mcp}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /ready, port: mcp}
            periodSeconds: 2
            timeoutSeconds: 2
          resources: {{ toJson $values.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            {{- if and (eq $role "executor") $values.sandboxes }}
            # Nothing less gives a pod loop devices, writable cgroups and a whole /proc. The
            # image's entrypoint drops all but six capabilities before the node starts.
            privileged: true
            runAsUser: 0
            {{- else }}
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
            {{- end }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/tollgate}
            - {name: tmp, mountPath: /tmp}
      # All that lasts is in PostgreSQL and the object store.
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
{{- end }}
