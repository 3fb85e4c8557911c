# What may change without restarting the pods. A running node learns of new members from the cluster itself.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "epochcast.labels" . | nindent 4 }}
data:
  members: >-
    {{- range until (int .Values.replicas) }}
    {{ $.Release.Name }}-{{ . }}={{ $.Release.Name }}-{{ . }}:7501
    {{- end }}
  {{- with .Values.access }}
  access: {{ toJson . }}
  {{- end }}
