{{- $it := dict "root" . "role" "worker" }}
# A StatefulSet for its stable names, which `cluster drain` and the event log go by.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-worker
  labels: {{- include "stoplog.labels" $it | nindent 4 }}
spec:
  replicas: {{ .Values.worker.replicas }}
  serviceName: {{ .Release.Name }}-workers
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "stoplog.labels" $it | nindent 6 }}
  template: {{- include "stoplog.pod" $it | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-workers
  labels: {{- include "stoplog.labels" $it | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "stoplog.labels" $it | nindent 4 }}
  ports:
    - { name: http, port: 7411 }
