{{- $it := dict "root" . "role" "coordinator" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-coordinator
  labels: {{- include "stoplog.labels" $it | nindent 4 }}
spec:
  replicas: {{ .Values.coordinator.replicas }}
  serviceName: {{ .Release.Name }}-peers
  # After a full stop no coordinator is ready until a majority runs, so they must not start one by one.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "stoplog.labels" $it | nindent 6 }}
  template: {{- include "stoplog.pod" $it | nindent 4 }}
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.coordinator.storageClassName }}
        storageClassName: {{ . }}
        {{- end }}
        resources:
          requests: { storage: {{ .Values.coordinator.storage }} }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-peers
  labels: {{- include "stoplog.labels" $it | nindent 4 }}
spec:
  clusterIP: None
  # They must find each other in order to become ready.
  publishNotReadyAddresses: true
  selector: {{- include "stoplog.labels" $it | nindent 4 }}
  ports:
    - { name: http, port: 7411 }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "stoplog.labels" $it | nindent 4 }}
spec:
  selector: {{- include "stoplog.labels" $it | nindent 4 }}
  ports:
    - { name: http, port: 7411 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}-coordinator
  labels: {{- include "stoplog.labels" $it | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "stoplog.labels" $it | nindent 6 }}
