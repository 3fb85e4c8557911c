{{- define "epochcast.selector" -}}
app.kubernetes.io/name: epochcast
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "epochcast.labels" -}}
{{ include "epochcast.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "epochcast.check" -}}
{{- if not (regexMatch "^[a-z][a-z0-9-]{0,51}$" .Release.Name) }}
  {{- fail "the release's name must begin with a letter, and have at most 52 letters, digits and dashes" }}
{{- else if not .Values.image }}
  {{- fail "set image to the image of docker/Dockerfile, where your nodes can pull it" }}
{{- else if eq (empty .Values.tls.secret) (not .Values.insecure) }}
  {{- fail "set either tls.secret, or insecure=true to let whatever reaches the pods do anything" }}
{{- else if and .Values.insecure (or .Values.admins .Values.access) }}
  {{- fail "admins and access name certificates, so they need tls.secret" }}
{{- end }}
{{- end }}
