{{/* `stoplog.labels` and `stoplog.pod` take a dict of `root`, the chart's context, and `role`. */}}

{{- define "stoplog.labels" -}}
app.kubernetes.io/name: stoplog
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .role }}
{{- end }}

{{- define "stoplog.peers" -}}
{{ .Release.Name }}-peers.{{ .Release.Namespace }}.svc:7411
{{- end }}

{{/* Every coordinator's address, separated by commas. */}}
{{- define "stoplog.coordinators" -}}
{{- range $index := until (int .Values.coordinator.replicas) -}}
{{ if $index }},{{ end }}{{ $.Release.Name }}-coordinator-{{ $index }}.{{ include "stoplog.peers" $ }}
{{- end -}}
{{- end }}

{{- define "stoplog.pod" -}}
{{- $values := .root.Values -}}
{{- $own := get $values .role -}}
{{- $isCoordinator := eq .role "coordinator" -}}
{{- $scheme := ternary "HTTP" "HTTPS" (empty $values.tlsSecret) -}}
metadata:
  labels: {{- include "stoplog.labels" . | nindent 4 }}
spec:
  # Kubernetes would otherwise add STOPLOG_* variables of its own.
  enableServiceLinks: false
  {{- with $values.serviceAccountName }}
  serviceAccountName: {{ . }}
  {{- end }}
  imagePullSecrets: {{ toJson $values.image.pullSecrets }}
  nodeSelector: {{ toJson $own.nodeSelector }}
  tolerations: {{ toJson $own.tolerations }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 7411
    fsGroup: 7411
    seccompProfile: { type: RuntimeDefault }
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels: {{- include "stoplog.labels" . | nindent 16 }}
  containers:
    - name: {{ .role }}
      image: "{{ $values.image.repository }}:{{ $values.image.tag | default .root.Chart.AppVersion }}"
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args: [{{ .role }}]
      ports:
        - { name: http, containerPort: 7411 }
      envFrom: {{ toJson $values.envFrom }}
      env:
        - { name: STOPLOG_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
        - { name: STOPLOG_LISTEN, value: "0.0.0.0:7411" }
        - { name: STOPLOG_DATA_DIR, value: /var/lib/stoplog/{{ .role }} }
        {{- if $isCoordinator }}
        - { name: STOPLOG_ADVERTISE, value: "$(STOPLOG_NAME).{{ include "stoplog.peers" .root }}" }
        {{- else }}
        - { name: STOPLOG_COORDINATORS, value: "{{ include "stoplog.coordinators" .root }}" }
        {{- end }}
        {{- $workerRole := ternary "worker" "node" $values.hasWorkerToken }}
        {{- range ternary (uniq (list "node" $workerRole "read" "admin")) (list $workerRole "read") $isCoordinator }}
        - { name: STOPLOG_TOKENS__{{ upper . }}__ROLE, value: {{ . }} }
        - name: STOPLOG_TOKENS__{{ upper . }}__SECRET
          valueFrom: { secretKeyRef: { name: {{ $values.tokenSecret }}, key: {{ . }} } }
        {{- end }}
        {{- if $values.tlsSecret }}
        - { name: STOPLOG_TLS__CERT, value: /etc/stoplog/tls/tls.crt }
        - { name: STOPLOG_TLS__KEY, value: /etc/stoplog/tls/tls.key }
        - { name: STOPLOG_TLS__CA, value: /etc/stoplog/tls/ca.crt }
        - { name: STOPLOG_CA, value: /etc/stoplog/tls/ca.crt }
        {{- end }}
        {{- range $name, $value := merge (dict) $own.env $values.env (dict "STOPLOG_LOG_FORMAT" "json") }}
        - { name: {{ $name }}, value: {{ quote $value }} }
        {{- end }}
      startupProbe:
        httpGet: { path: /health, port: http, scheme: {{ $scheme }} }
        periodSeconds: 2
        failureThreshold: 150
      livenessProbe:
        httpGet: { path: /health, port: http, scheme: {{ $scheme }} }
        timeoutSeconds: 5
      {{- if $isCoordinator }}
      # Ready before `cluster init`, and afterwards while it hears a leader.
      readinessProbe:
        httpGet: { path: /ready, port: http, scheme: {{ $scheme }} }
        periodSeconds: 5
      {{- end }}
      resources: {{ toJson $own.resources }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: { drop: [ALL] }
      volumeMounts:
        - { name: data, mountPath: /var/lib/stoplog }
        - { name: tmp, mountPath: /tmp }
        {{- if $values.tlsSecret }}
        - { name: tls, mountPath: /etc/stoplog/tls, readOnly: true }
        {{- end }}
  volumes:
    - { name: tmp, emptyDir: {} }
    {{- if not $isCoordinator }}
    # What a worker has not published is read from Kafka again, so its disk need not outlive it.
    - { name: data, emptyDir: {} }
    {{- end }}
    {{- with $values.tlsSecret }}
    - { name: tls, secret: { secretName: {{ . }} } }
    {{- end }}
{{- end }}
